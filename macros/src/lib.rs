//! The macros of tracewright. Use them through that crate, which documents them.

mod group;
mod trace;

use proc_macro::TokenStream;
use proc_macro_crate::{FoundCrate, crate_name};
use quote::{format_ident, quote};

/// Implements `TensorGroup` for a struct or enum. See the trait for the `#[group(...)]` field attributes.
#[proc_macro_derive(TensorGroup, attributes(group))]
pub fn derive_tensor_group(item: TokenStream) -> TokenStream {
    syn::parse(item).and_then(group::expand).unwrap_or_else(syn::Error::into_compile_error).into()
}

#[allow(missing_docs)] // Documented where tracewright re-exports it, so that its example can run.
#[proc_macro_attribute]
pub fn trace(options: TokenStream, item: TokenStream) -> TokenStream {
    let item = proc_macro2::TokenStream::from(item);
    let expanded = trace::expand(options.into(), item.clone());
    // Keeping the item as it was spares the user an error at each of its callers.
    expanded.unwrap_or_else(|error| [error.into_compile_error(), item].into_iter().collect()).into()
}

/// The path of what expansions use, under whatever name the user's manifest gives tracewright.
fn support() -> proc_macro2::TokenStream {
    let name = match crate_name("tracewright") {
        Ok(FoundCrate::Name(name)) => name,
        // The crate also knows itself by this name, as its tests and examples do.
        Ok(FoundCrate::Itself) | Err(_) => "tracewright".into(),
    };
    let name = format_ident!("{name}");
    quote!(::#name::__private)
}
