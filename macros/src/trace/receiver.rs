//! Renames `self` in a method's body, because a closure cannot have a parameter of that name.

use proc_macro2::{Group, Punct, Spacing, Span, TokenStream, TokenTree};
use syn::visit_mut::{self, VisitMut};
use syn::{Block, ExprPath, Ident, Item, Macro};

/// The name that stands for the `self` at `span`.
pub fn alias(span: Span) -> Ident {
    Ident::new("__self", span)
}

pub fn rename(body: &mut Block) {
    Rename.visit_block_mut(body);
}

struct Rename;

impl VisitMut for Rename {
    fn visit_expr_path_mut(&mut self, expression: &mut ExprPath) {
        if expression.path.is_ident("self") {
            let name = &mut expression.path.segments[0].ident;
            *name = alias(name.span());
        }
    }

    /// A nested item has a `self` of its own, but a local `macro_rules!` may use the method's.
    fn visit_item_mut(&mut self, item: &mut Item) {
        if matches!(item, Item::Macro(_)) {
            visit_mut::visit_item_mut(self, item);
        }
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        call.tokens = rename_tokens(std::mem::take(&mut call.tokens));
    }
}

fn rename_tokens(tokens: TokenStream) -> TokenStream {
    let mut tokens = tokens.into_iter().peekable();
    let mut renamed = TokenStream::new();
    while let Some(token) = tokens.next() {
        let starts_path = matches!(tokens.peek(), Some(TokenTree::Punct(next)) if starts_separator(next));
        renamed.extend([match token {
            TokenTree::Ident(name) if name == "self" && !starts_path => alias(name.span()).into(),
            TokenTree::Group(group) => {
                let mut inner = Group::new(group.delimiter(), rename_tokens(group.stream()));
                inner.set_span(group.span());
                inner.into()
            }
            other => other,
        }]);
    }
    renamed
}

fn starts_separator(punct: &Punct) -> bool {
    punct.as_char() == ':' && punct.spacing() == Spacing::Joint
}
