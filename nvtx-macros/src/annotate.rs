//! Expands `#[annotate]`. The body's tokens are passed through untouched, so they keep their lines.

use proc_macro2::{Delimiter, Group, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::{Parse, ParseStream};
use syn::visit_mut::{self, VisitMut};
use syn::{
    Attribute, Error, Expr, Ident, LitStr, Result, ReturnType, Signature, Token, Type, Visibility,
};

/// The keys, each with its comma, and the format string with its arguments.
struct Arguments {
    keys: TokenStream,
    /// Those keys that can be evaluated without running any code, as the nested pairs of
    /// `nvtx::site::Keys`.
    inert_keys: TokenStream,
    name: TokenStream,
}

impl Parse for Arguments {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let (mut keys, mut inert_keys) = (TokenStream::new(), quote!(()));
        while input.peek(Ident)
            && (input.peek2(Token![=]) || input.peek2(Token![:]) && !input.peek2(Token![::]))
        {
            let key: Ident = input.parse()?;
            if !["domain", "category", "color", "payload"]
                .iter()
                .any(|known| key == known)
                || input.peek(Token![=])
            {
                let message =
                    "expected `domain:`, `category:`, `color:`, `payload:` or the name as a string";
                return Err(Error::new(key.span(), message));
            }
            input.parse::<Token![:]>()?;
            let value: Expr = input.parse()?;
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
            keys.extend(quote!(#key: #value,));
            if is_inert(&value) {
                let borrow = (key == "domain" || key == "category").then(|| quote!(&));
                inert_keys = quote!((#inert_keys, ::nvtx::__private::#key(#borrow #value)));
            }
        }
        Ok(Self {
            keys,
            inert_keys,
            name: input.parse()?,
        })
    }
}

fn is_inert(value: &Expr) -> bool {
    match value {
        Expr::Reference(reference) => is_inert(&reference.expr),
        _ => matches!(value, Expr::Path(_) | Expr::Lit(_)),
    }
}

struct Function {
    attributes: Vec<Attribute>,
    visibility: Visibility,
    signature: Signature,
    body_span: Span,
    inner_attributes: Vec<Attribute>,
    statements: TokenStream,
}

impl Parse for Function {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let (attributes, visibility, signature) = (
            input.call(Attribute::parse_outer)?,
            input.parse()?,
            input.parse()?,
        );
        let body;
        let body_span = syn::braced!(body in input).span.join();
        let inner_attributes = body.call(Attribute::parse_inner)?;
        Ok(Self {
            attributes,
            visibility,
            signature,
            body_span,
            inner_attributes,
            statements: body.parse()?,
        })
    }
}

pub(crate) fn expand(arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let Arguments {
        keys,
        inert_keys,
        name,
    } = syn::parse2(arguments)?;
    let Function {
        attributes,
        visibility,
        signature,
        body_span,
        inner_attributes,
        statements,
    } = syn::parse2(item).map_err(|error| {
        Error::new(error.span(), "`#[annotate]` goes on a function with a body")
    })?;
    if let Some(constness) = signature.constness {
        return Err(Error::new(
            constness.span,
            "`#[annotate]` cannot go on a `const fn`",
        ));
    }
    let braced = |tokens| {
        let mut group = Group::new(Delimiter::Brace, tokens);
        group.set_span(body_span);
        group
    };
    let event = |action: TokenStream, idle: TokenStream| {
        let name = if name.is_empty() {
            quote!(@function __nvtx)
        } else {
            name.clone()
        };
        quote!({
            fn __nvtx() {}
            ::nvtx::__event!(::nvtx::__private::#action, #idle, (), #keys #name)
        })
    };
    let local = Ident::new("_nvtx", Span::mixed_site());
    let body = if signature.asyncness.is_some() {
        // With no tool the name's arguments are not evaluated, so its format string stands for it.
        let format = name
            .clone()
            .into_iter()
            .next()
            .and_then(|first| syn::parse2::<LitStr>(first.into()).ok());
        let stand_in = format.map_or_else(
            || quote!(::nvtx::__private::function_name(__nvtx)),
            ToTokens::into_token_stream,
        );
        let event = event(
            quote!(Keep),
            quote!(::nvtx::__private::keep_for_later(#inert_keys, ::nvtx::__handles!(), #stand_in)),
        );
        let output = pin_output_type(&signature.output);
        let future = braced(quote!(#output #statements));
        // The frame that awaits the body is shown at the function's name.
        quote_spanned! {signature.ident.span()=>
            let #local = #event;
            ::nvtx::__private::polls(#local, async move #future).await
        }
    } else if name.is_empty() && keys.is_empty() {
        quote! {
            let #local: ::nvtx::ScopeGuard = {
                fn __nvtx() {}
                static SITE: ::nvtx::__private::CachedSite =
                    ::nvtx::__private::CachedSite::new(
                        || ::nvtx::__private::function_name(__nvtx), ::nvtx::__origin!()
                    );
                SITE.send::<::nvtx::__private::Push>()
            };
            #statements
        }
    } else if name.is_empty() {
        let event = event(quote!(Push), quote!(::core::default::Default::default()));
        quote!(let #local: ::nvtx::ScopeGuard = #event; #statements)
    } else {
        quote!(::nvtx::scope!(#keys #name); #statements)
    };
    let body = braced(quote!(#(#inner_attributes)* #body));
    Ok(quote!(#(#attributes)* #visibility #signature #body))
}

/// An async block cannot declare its type, yet `?` and coercions need to know it. A first `return`
/// that never runs settles it.
fn pin_output_type(output: &ReturnType) -> TokenStream {
    struct Infer;
    impl VisitMut for Infer {
        fn visit_type_mut(&mut self, node: &mut Type) {
            match node {
                Type::ImplTrait(_) | Type::Never(_) => *node = syn::parse_quote!(_),
                _ => visit_mut::visit_type_mut(self, node),
            }
        }
    }
    let output = match output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, output) => {
            let mut output = output.clone();
            Infer.visit_type_mut(&mut output);
            output.to_token_stream()
        }
    };
    let value = Ident::new("value", Span::mixed_site());
    quote! {
        if let ::core::option::Option::Some(#value) = ::core::option::Option::None::<#output> {
            return #value;
        }
    }
}
