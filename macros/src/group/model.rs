//! A deriving type's variants and fields, with their `#[group(...)]` attributes read and checked.

use syn::{Attribute, Data, DeriveInput, Error, Fields, Ident, Member, Result, Type};

/// A variant of an enum, or a whole struct.
pub struct Variant<'a> {
    /// `None` for a struct.
    pub name: Option<&'a Ident>,
    pub fields: Vec<Field<'a>>,
}

pub struct Field<'a> {
    pub member: Member,
    pub ty: &'a Type,
    pub role: Role,
    pub transparent: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Plain,
    Static,
    Buffer,
}

pub fn parse(input: &DeriveInput) -> Result<Vec<Variant<'_>>> {
    refuse_attributes(&input.attrs)?;
    if let Some(lifetime) = input.generics.lifetimes().next() {
        let message = "a `TensorGroup` cannot borrow: hold the tensors themselves, which are cheap to clone";
        return Err(Error::new_spanned(lifetime, message));
    }
    match &input.data {
        Data::Struct(data) => Ok(vec![variant(None, &data.fields)?]),
        Data::Enum(data) => data
            .variants
            .iter()
            .map(|case| refuse_attributes(&case.attrs).and_then(|()| variant(Some(&case.ident), &case.fields)))
            .collect(),
        Data::Union(data) => {
            Err(Error::new_spanned(data.union_token, "`TensorGroup` can be derived for structs and enums only"))
        }
    }
}

fn variant<'a>(name: Option<&'a Ident>, fields: &'a Fields) -> Result<Variant<'a>> {
    let fields = fields.members().zip(fields).map(|(member, field)| parse_field(member, field));
    let fields: Vec<_> = fields.collect::<Result<_>>()?;
    if let Some(second) = fields.iter().filter(|field| field.transparent).nth(1) {
        return Err(Error::new_spanned(second.ty, "only one field can be `transparent`, or paths would collide"));
    }
    Ok(Variant { name, fields })
}

fn parse_field(member: Member, field: &syn::Field) -> Result<Field<'_>> {
    let mut parsed = Field { member, ty: &field.ty, role: Role::Plain, transparent: false };
    for attribute in ours(&field.attrs) {
        attribute.parse_nested_meta(|option| {
            let role = match option.path.get_ident().map(Ident::to_string).as_deref() {
                Some("static") => Role::Static,
                Some("buffer") => Role::Buffer,
                Some("transparent") => {
                    parsed.transparent = true;
                    return Ok(());
                }
                _ => return Err(option.error("expected `static`, `buffer` or `transparent`")),
            };
            match std::mem::replace(&mut parsed.role, role) {
                Role::Plain => Ok(()),
                _ => Err(option.error("a field is either `static` or a `buffer`, and says so once")),
            }
        })?;
    }
    Ok(parsed)
}

fn refuse_attributes(attributes: &[Attribute]) -> Result<()> {
    let refuse = |attribute| Err(Error::new_spanned(attribute, "`#[group(...)]` goes on a field"));
    ours(attributes).next().map_or(Ok(()), refuse)
}

fn ours(attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("group"))
}
