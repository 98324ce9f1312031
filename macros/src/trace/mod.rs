//! `#[trace]`: the function's body becomes a closure, which a static `Site` traces, caches and runs.

mod parameter;
mod receiver;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Error, Expr, ItemFn, Result, ReturnType, Signature, Type, parse_quote};

pub fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let Options { background, whole, cache_limit } = parse_options(options)?;
    let misplaced = |_| Error::new_spanned(&item, "`#[trace]` goes on a function or method that has a body");
    let mut function: ItemFn = syn::parse2(item.clone()).map_err(misplaced)?;
    check(&function.sig)?;

    let support = crate::support();
    let generics = function.sig.generics.clone();
    let parameters = function.sig.inputs.iter_mut().enumerate();
    let parameters = parameters.map(|(position, input)| parameter::take(input, position, &generics, &support));
    let parameters: Vec<_> = parameters.collect::<Result<_>>()?;
    if function.sig.receiver().is_some() {
        receiver::rename(&mut function.block);
    }

    // Both lists are nested pairs, so that any number of arguments needs just two trait impls.
    let (mut arguments, mut patterns) = (quote!(()), quote!(()));
    for parameter::Parameter { argument, pattern } in parameters.iter().rev() {
        (arguments, patterns) = (quote!((#argument, #arguments)), quote!((#pattern, #patterns)));
    }
    let mut output = match &function.sig.output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, ty) => Type::clone(ty),
    };
    InferOpaque.visit_type_mut(&mut output);
    let body = &function.block;
    let call = quote_spanned!(Span::call_site().located_at(function.sig.ident.span())=>
        __TRACEWRIGHT_SITE.call(#arguments, |#patterns| -> #output #body)
    );
    let cache_limit = match cache_limit {
        Some(limit) => quote!(::core::option::Option::Some(#limit)),
        None => quote!(::core::option::Option::None),
    };
    function.block = parse_quote!({
        static __TRACEWRIGHT_SITE: #support::Site = #support::Site::new(#support::SiteOptions {
            background: #background,
            whole: #whole,
            cache_limit: #cache_limit,
        });
        #call
    });
    Ok(function.into_token_stream())
}

#[derive(Default)]
struct Options {
    background: bool,
    whole: bool,
    cache_limit: Option<Expr>,
}

fn parse_options(tokens: TokenStream) -> Result<Options> {
    let mut options = Options::default();
    let parser = syn::meta::parser(|option| {
        match option.path.get_ident().map(ToString::to_string).as_deref() {
            Some("background") => options.background = true,
            Some("whole") => options.whole = true,
            Some("cache_limit") => options.cache_limit = Some(option.value()?.parse()?),
            _ => return Err(option.error("the options of `#[trace]` are `background`, `whole` and `cache_limit = n`")),
        }
        Ok(())
    });
    parser.parse2(tokens)?;
    Ok(options)
}

fn check(signature: &Signature) -> Result<()> {
    if let Some(token) = signature.asyncness {
        return Err(Error::new(token.span, "a traced function cannot be `async`: call it from an async one instead"));
    }
    if let Some(token) = signature.constness {
        return Err(Error::new(token.span, "a traced function cannot be `const`"));
    }
    if let ReturnType::Type(_, ty) = &signature.output
        && matches!(parameter::bare(ty), Type::Reference(reference) if !parameter::is_static_str(reference))
    {
        return Err(Error::new_spanned(ty, "a traced function cannot return a reference: return a clone"));
    }
    Ok(())
}

/// Turns `impl Trait` into `_`, since a closure's return type cannot name it.
struct InferOpaque;

impl VisitMut for InferOpaque {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        match ty {
            Type::ImplTrait(_) => *ty = Type::Verbatim(quote_spanned!(ty.span()=> _)),
            _ => visit_mut::visit_type_mut(self, ty),
        }
    }
}
