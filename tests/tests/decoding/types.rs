//! Each entry type alone: integers, floating-point numbers and strings.

use crate::*;
use std::ffi::*;

fn alone<T: ?Sized>(code: u64, value: &T) -> String {
    shown(&capture(|| mark(&[data(code, value)])))
}

#[test]
fn each_integer_type_has_its_size_and_sign() {
    macro_rules! extremes {
        ($($type:ty: $($code:ident)*;)*) => {$($(
            let (min, max) = (<$type>::MIN, <$type>::MAX);
            assert_eq!(alone($code, &[min, max]), format!("=[{min}, {max}]"), stringify!($code));
        )*)*};
    }
    extremes! {
        c_char: NVTX_PAYLOAD_ENTRY_TYPE_CHAR;
        c_long: NVTX_PAYLOAD_ENTRY_TYPE_LONG;
        c_ulong: NVTX_PAYLOAD_ENTRY_TYPE_ULONG;
        i8: NVTX_PAYLOAD_ENTRY_TYPE_INT8;
        u8: NVTX_PAYLOAD_ENTRY_TYPE_UCHAR NVTX_PAYLOAD_ENTRY_TYPE_UINT8;
        u8: NVTX_PAYLOAD_ENTRY_TYPE_BYTE NVTX_PAYLOAD_ENTRY_TYPE_CHAR8;
        i16: NVTX_PAYLOAD_ENTRY_TYPE_SHORT NVTX_PAYLOAD_ENTRY_TYPE_INT16;
        u16: NVTX_PAYLOAD_ENTRY_TYPE_USHORT NVTX_PAYLOAD_ENTRY_TYPE_UINT16;
        u16: NVTX_PAYLOAD_ENTRY_TYPE_CHAR16;
        i32: NVTX_PAYLOAD_ENTRY_TYPE_INT NVTX_PAYLOAD_ENTRY_TYPE_INT32;
        u32: NVTX_PAYLOAD_ENTRY_TYPE_UINT NVTX_PAYLOAD_ENTRY_TYPE_UINT32;
        u32: NVTX_PAYLOAD_ENTRY_TYPE_CHAR32;
        u32: NVTX_PAYLOAD_ENTRY_TYPE_PID_UINT32 NVTX_PAYLOAD_ENTRY_TYPE_TID_UINT32;
        i64: NVTX_PAYLOAD_ENTRY_TYPE_LONGLONG NVTX_PAYLOAD_ENTRY_TYPE_INT64;
        u64: NVTX_PAYLOAD_ENTRY_TYPE_ULONGLONG NVTX_PAYLOAD_ENTRY_TYPE_UINT64;
        u64: NVTX_PAYLOAD_ENTRY_TYPE_RANGE_ID;
        u64: NVTX_PAYLOAD_ENTRY_TYPE_PID_UINT64 NVTX_PAYLOAD_ENTRY_TYPE_TID_UINT64;
        usize: NVTX_PAYLOAD_ENTRY_TYPE_SIZE NVTX_PAYLOAD_ENTRY_TYPE_ADDRESS;
        i128: NVTX_PAYLOAD_ENTRY_TYPE_INT128;
        u128: NVTX_PAYLOAD_ENTRY_TYPE_UINT128;
    }
    assert_eq!(
        alone(NVTX_PAYLOAD_ENTRY_TYPE_WCHAR, &(0x20AC as wchar_t)),
        "=8364"
    );
}

#[test]
fn each_floating_point_type_has_its_format() {
    for code in [
        NVTX_PAYLOAD_ENTRY_TYPE_FLOAT,
        NVTX_PAYLOAD_ENTRY_TYPE_FLOAT32,
        NVTX_PAYLOAD_ENTRY_TYPE_TF32,
    ] {
        assert_eq!(alone(code, &-2.5_f32), "=-2.5");
    }
    for code in [
        NVTX_PAYLOAD_ENTRY_TYPE_DOUBLE,
        NVTX_PAYLOAD_ENTRY_TYPE_FLOAT64,
    ] {
        assert_eq!(alone(code, &0.1_f64), "=0.1");
    }
    let halves = [0xC100_u16, 0x7BFF, 0x0200, 0x7C00, 0x7E00];
    assert_eq!(
        alone(NVTX_PAYLOAD_ENTRY_TYPE_FLOAT16, &halves),
        "=[-2.5, 65504, 0.000030517578125, inf, NaN]"
    );
    assert_eq!(alone(NVTX_PAYLOAD_ENTRY_TYPE_BF16, &0xC020_u16), "=-2.5");
    assert_eq!(
        alone(
            NVTX_PAYLOAD_ENTRY_TYPE_FLOAT128,
            &[0xC000_4000_u128 << 96, 0x7FFE << 112, 0]
        ),
        "=[-2.5, inf, 0]"
    );
}

#[test]
fn each_string_type_has_its_units_and_forms() {
    assert_eq!(alone(NVTX_PAYLOAD_ENTRY_TYPE_CSTRING, b"no end"), "=no end");
    assert_eq!(
        alone(NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF8, "é\0after"),
        "=é"
    );
    assert_eq!(
        alone(NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF16, &[0xD83D_u16, 0xDE00]),
        "=😀"
    );
    assert_eq!(
        alone(NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF32, &['😀', '\0']),
        "=😀"
    );
    assert_eq!(alone(NVTX_TYPE_PAYLOAD_SCHEMA_RAW, &[1_u8, 255]), "=01ff");
    check("=known", || unsafe {
        let handle = nvtxDomainRegisterStringA(null_mut(), c"known".as_ptr());
        mark(&[data(
            NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE,
            &handle,
        )]);
    });
    check("=sized =7 ?PayloadSize", || {
        let unsized_one = |data| nvtxPayloadData_t {
            size: usize::MAX,
            ..data
        };
        let payloads = [
            data(NVTX_PAYLOAD_ENTRY_TYPE_CSTRING, c"sized"),
            data(INT32, &7),
            data(NVTX_TYPE_PAYLOAD_SCHEMA_RAW, &7),
        ];
        mark(&payloads.map(unsized_one));
    });
}
