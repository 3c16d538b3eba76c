//! Expands `#[derive(Payload)]`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{
    Attribute, Data, DataEnum, DeriveInput, Error, Fields, GenericParam, Lifetime, LitStr, Member,
    Result,
};

pub(crate) fn expand(input: DeriveInput) -> Result<TokenStream> {
    // The schema is a static, and all instantiations of a generic would share it.
    if let Some(parameter) = input
        .generics
        .params
        .iter()
        .find(|parameter| !matches!(parameter, GenericParam::Lifetime(_)))
    {
        return Err(Error::new_spanned(
            parameter,
            "a payload cannot have type or const parameters, since it has one schema",
        ));
    }
    if let Some(attribute) = input
        .attrs
        .iter()
        .find(|attribute| attribute.path().is_ident("nvtx"))
    {
        return Err(Error::new_spanned(
            attribute,
            "`#[nvtx(...)]` goes on a field or variant",
        ));
    }
    match &input.data {
        Data::Struct(data) => expand_struct(&input, &data.fields),
        Data::Enum(data) => expand_enum(&input, data),
        Data::Union(data) => Err(Error::new(
            data.union_token.span,
            "a payload must be a struct or a fieldless enum",
        )),
    }
}

/// The name to send, or `None` for `#[nvtx(skip)]`.
fn name_of(attributes: &[Attribute], default: String) -> Result<Option<String>> {
    let (mut name, mut skip) = (default, false);
    for attribute in attributes
        .iter()
        .filter(|attribute| attribute.path().is_ident("nvtx"))
    {
        attribute.parse_nested_meta(|option| {
            if option.path.is_ident("skip") {
                skip = true;
            } else if option.path.is_ident("rename") {
                name = option.value()?.parse::<LitStr>()?.value();
            } else {
                return Err(option.error("expected `skip` or `rename = \"...\"`"));
            }
            Ok(())
        })?;
    }
    Ok((!skip).then_some(name))
}

/// A constant cannot mention the struct's lifetimes, and they do not change a field's shape.
struct MakeStatic;

impl VisitMut for MakeStatic {
    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        *lifetime = Lifetime::new("'static", lifetime.span());
    }
}

fn expand_struct(input: &DeriveInput, fields: &Fields) -> Result<TokenStream> {
    let (mut names, mut shapes, mut visits) = (Vec::new(), Vec::new(), Vec::new());
    let (visitor, mut taken) = (quote!(visitor), std::collections::HashSet::new());
    for (field, member) in fields.iter().zip(fields.members()) {
        let default = match &member {
            Member::Named(name) => name.unraw().to_string(),
            Member::Unnamed(index) => index.index.to_string(),
        };
        let Some(name) = name_of(&field.attrs, default)? else {
            continue;
        };
        if !taken.insert(name.clone()) {
            return Err(Error::new_spanned(
                field,
                format!("two fields are called `{name}`"),
            ));
        }
        names.push(name);
        let (written, mut lasting) = (&field.ty, field.ty.clone());
        MakeStatic.visit_type_mut(&mut lasting);
        shapes.push(
            quote_spanned!(written.span()=> <#lasting as ::nvtx::__private::FieldType>::SHAPE),
        );
        visits.push(quote_spanned! {written.span()=>
            ::nvtx::__private::visit::<#written>(&self.#member, #visitor);
        });
    }
    let (count, indices, name) = (names.len(), 0..names.len(), &input.ident);
    let (parameters, arguments, bounds) = input.generics.split_for_impl();
    Ok(quote! {
        const _: () = {
            const __SHAPES: [::nvtx::__private::Shape; #count] = [#(#shapes),*];
            static __FIELDS: [::nvtx::__private::Field; #count] = [
                #(::nvtx::__private::Field::new(#names, __SHAPES[#indices])),*
            ];
            static __SCHEMA: ::nvtx::__private::Schema = ::nvtx::__private::Schema::new(&__FIELDS);

            #[automatically_derived]
            impl #parameters ::nvtx::Payload for #name #arguments #bounds {
                type Buffer = ::nvtx::__private::Size<
                    { ::nvtx::__private::Shape::block_size(&__SHAPES) },
                    { ::nvtx::__private::Shape::text_count(&__SHAPES) },
                >;

                #[inline(always)]
                fn schema() -> &'static ::nvtx::__private::Schema {
                    &__SCHEMA
                }

                #[inline(always)]
                fn visit(&self, #visitor: &mut impl ::nvtx::__private::Visitor) {
                    #(#visits)*
                }
            }
        };
    })
}

fn expand_enum(input: &DeriveInput, data: &DataEnum) -> Result<TokenStream> {
    let mut names = Vec::new();
    for variant in &data.variants {
        if !variant.fields.is_empty() {
            return Err(Error::new_spanned(
                &variant.fields,
                "an enum in a payload cannot have fields",
            ));
        }
        let name = name_of(&variant.attrs, variant.ident.unraw().to_string())?;
        names.push(
            name.ok_or_else(|| Error::new_spanned(&variant.ident, "a variant cannot be skipped"))?,
        );
    }
    let (name, title) = (&input.ident, input.ident.unraw().to_string());
    let (variants, positions) = (
        data.variants.iter().map(|variant| &variant.ident),
        0..names.len() as u32,
    );
    Ok(quote! {
        const _: () = {
            static __VARIANTS: ::nvtx::__private::EnumType =
                ::nvtx::__private::EnumType::new(#title, &[#(#names),*]);

            #[automatically_derived]
            impl ::nvtx::__private::FieldType for #name {
                const SHAPE: ::nvtx::__private::Shape =
                    ::nvtx::__private::Shape::of_enum(|| &__VARIANTS);

                #[inline(always)]
                fn write(&self, visitor: &mut impl ::nvtx::__private::Visitor) {
                    let position: u32 = match *self { #(Self::#variants { .. } => #positions,)* };
                    visitor.element(&position.to_ne_bytes());
                }
            }

            #[automatically_derived]
            impl ::nvtx::__private::Element for #name {}
        };
    })
}
