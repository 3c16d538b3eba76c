//! `#[annotate]` and `#[derive(Payload)]`. Use them through the `nvtx` crate.

mod annotate;
mod payload;

use proc_macro::TokenStream;

/// Puts a push/pop range around each call of a function, or around each poll of an `async fn`.
///
/// It needs `nvtx`'s feature `macros`.
///
/// It takes what `scope!` takes, and the keys and name may use the function's arguments. With no
/// name, the range is named after the function's path.
///
/// ```
/// static IO: nvtx::Domain = nvtx::Domain::new("io");
///
/// #[nvtx::annotate]
/// fn step() {}
///
/// #[nvtx::annotate(domain: IO, payload: bytes.len(), "upload {shard}")]
/// async fn upload(shard: u32, bytes: Vec<u8>) {}
/// ```
///
/// An `async fn` stays `Send` if it was. Its keys and name are evaluated once, at the first poll.
/// The expansion refers to `::nvtx`, so the dependency must keep that name.
#[proc_macro_attribute]
pub fn annotate(arguments: TokenStream, item: TokenStream) -> TokenStream {
    annotate::expand(arguments.into(), item.clone().into())
        .unwrap_or_else(|error| {
            // Keeping the item spares the user errors about its absence.
            let mut output = error.into_compile_error();
            output.extend(proc_macro2::TokenStream::from(item));
            output
        })
        .into()
}

/// Lets a struct be an event's payload or a counter group, or a fieldless enum be a field of one.
///
/// It needs `nvtx`'s feature `macros`.
///
/// ```
/// #[derive(nvtx::Payload)]
/// enum Phase { Train, #[nvtx(rename = "eval")] Evaluate }
///
/// #[derive(nvtx::Payload)]
/// struct Batch<'a> {
///     shard: &'a str,
///     phase: Phase,
///     shape: [u32; 2],
///     #[nvtx(rename = "mean loss")]
///     loss: f64,
///     #[nvtx(skip)]
///     rows: Vec<f32>,
/// }
/// ```
///
/// A field may be a number, `bool`, `char`, string or derived enum, a fixed array of numbers, bools
/// or enums, or a reference, `Box`, `Rc` or `Arc` of one of those. 128-bit integers are sent as
/// text. The struct may have lifetimes, but no type or const parameters.
#[proc_macro_derive(Payload, attributes(nvtx))]
pub fn derive_payload(item: TokenStream) -> TokenStream {
    syn::parse(item)
        .and_then(payload::expand)
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}
