//! The payload extension: binary data and the schemas that describe it.

use super::nvtxSemanticsHeader_t;
use core::ffi::{c_char, c_void};

structs! {
    /// The size and alignment of one C type in the program.
    struct nvtxPayloadEntryTypeInfo_t {
        size: u16,
        align: u16,
    }
    /// Some bytes and the schema to read them by.
    struct nvtxPayloadData_t {
        schemaId: u64,
        size: usize,
        payload: *const c_void,
    }
    /// One field of a schema.
    struct nvtxPayloadSchemaEntry_t {
        flags: u64,
        r#type: u64,
        name: *const c_char,
        description: *const c_char,
        arrayOrUnionDetail: u64,
        offset: u64,
        semantics: *const nvtxSemanticsHeader_t,
        reserved: *const c_void,
    }
    /// A schema to register; `fieldMask` says which members are set.
    struct nvtxPayloadSchemaAttr_t {
        fieldMask: u64,
        name: *const c_char,
        r#type: u64,
        flags: u64,
        entries: *const nvtxPayloadSchemaEntry_t,
        numEntries: usize,
        payloadStaticSize: usize,
        packAlign: usize,
        schemaId: u64,
        extension: *mut c_void,
    }
    /// One variant of an enum.
    struct nvtxPayloadEnum_t {
        name: *const c_char,
        value: u64,
        isFlag: i8,
    }
    /// An enum to register; `fieldMask` says which members are set.
    struct nvtxPayloadEnumAttr_t {
        fieldMask: u64,
        name: *const c_char,
        entries: *const nvtxPayloadEnum_t,
        numEntries: usize,
        sizeOfEnum: usize,
        schemaId: u64,
        extension: *mut c_void,
    }
}

constants! {
    "A flag of a schema entry." u64 {
        NVTX_PAYLOAD_ENTRY_FLAG_UNUSED = 0,
        NVTX_PAYLOAD_ENTRY_FLAG_POINTER = 2,
        NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_BASE = 4,
        NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_HERE = 8,
        NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE = 0x10,
        NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED = 0x20,
        NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_INDEX = 0x30,
        NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_PAYLOAD_INDEX = 0x40,
        NVTX_PAYLOAD_ENTRY_FLAG_DEEP_COPY = 0x100,
        NVTX_PAYLOAD_ENTRY_FLAG_HIDE = 0x200,
        NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE = 0x400,
        NVTX_PAYLOAD_ENTRY_FLAG_TIMESTAMP = 0x800,
        NVTX_PAYLOAD_ENTRY_FLAG_RANGE_BEGIN = 0x1000,
        NVTX_PAYLOAD_ENTRY_FLAG_RANGE_END = 0x2000,
        NVTX_PAYLOAD_ENTRY_FLAG_MARK = 0x3000,
        NVTX_PAYLOAD_ENTRY_FLAG_COUNTER = 0x4000,
        NVTX_PAYLOAD_ENTRY_FLAG_IS_ARRAY = 0x70,
    }
    "A type of a schema entry." u64 {
        NVTX_PAYLOAD_ENTRY_TYPE_INVALID = 0,
        NVTX_PAYLOAD_ENTRY_TYPE_CHAR = 1,
        NVTX_PAYLOAD_ENTRY_TYPE_UCHAR = 2,
        NVTX_PAYLOAD_ENTRY_TYPE_SHORT = 3,
        NVTX_PAYLOAD_ENTRY_TYPE_USHORT = 4,
        NVTX_PAYLOAD_ENTRY_TYPE_INT = 5,
        NVTX_PAYLOAD_ENTRY_TYPE_UINT = 6,
        NVTX_PAYLOAD_ENTRY_TYPE_LONG = 7,
        NVTX_PAYLOAD_ENTRY_TYPE_ULONG = 8,
        NVTX_PAYLOAD_ENTRY_TYPE_LONGLONG = 9,
        NVTX_PAYLOAD_ENTRY_TYPE_ULONGLONG = 10,
        NVTX_PAYLOAD_ENTRY_TYPE_INT8 = 11,
        NVTX_PAYLOAD_ENTRY_TYPE_UINT8 = 12,
        NVTX_PAYLOAD_ENTRY_TYPE_INT16 = 13,
        NVTX_PAYLOAD_ENTRY_TYPE_UINT16 = 14,
        NVTX_PAYLOAD_ENTRY_TYPE_INT32 = 15,
        NVTX_PAYLOAD_ENTRY_TYPE_UINT32 = 16,
        NVTX_PAYLOAD_ENTRY_TYPE_INT64 = 17,
        NVTX_PAYLOAD_ENTRY_TYPE_UINT64 = 18,
        NVTX_PAYLOAD_ENTRY_TYPE_FLOAT = 19,
        NVTX_PAYLOAD_ENTRY_TYPE_DOUBLE = 20,
        NVTX_PAYLOAD_ENTRY_TYPE_LONGDOUBLE = 21,
        NVTX_PAYLOAD_ENTRY_TYPE_SIZE = 22,
        NVTX_PAYLOAD_ENTRY_TYPE_ADDRESS = 23,
        NVTX_PAYLOAD_ENTRY_TYPE_WCHAR = 24,
        NVTX_PAYLOAD_ENTRY_TYPE_CHAR8 = 25,
        NVTX_PAYLOAD_ENTRY_TYPE_CHAR16 = 26,
        NVTX_PAYLOAD_ENTRY_TYPE_CHAR32 = 27,
        NVTX_PAYLOAD_ENTRY_TYPE_INFO_ARRAY_SIZE = 28,
        NVTX_PAYLOAD_ENTRY_TYPE_BYTE = 32,
        NVTX_PAYLOAD_ENTRY_TYPE_INT128 = 33,
        NVTX_PAYLOAD_ENTRY_TYPE_UINT128 = 34,
        NVTX_PAYLOAD_ENTRY_TYPE_FLOAT16 = 42,
        NVTX_PAYLOAD_ENTRY_TYPE_FLOAT32 = 43,
        NVTX_PAYLOAD_ENTRY_TYPE_FLOAT64 = 44,
        NVTX_PAYLOAD_ENTRY_TYPE_FLOAT128 = 45,
        NVTX_PAYLOAD_ENTRY_TYPE_BF16 = 50,
        NVTX_PAYLOAD_ENTRY_TYPE_TF32 = 52,
        NVTX_PAYLOAD_ENTRY_TYPE_RANGE_ID = 67,
        NVTX_PAYLOAD_ENTRY_TYPE_CATEGORY = 68,
        NVTX_PAYLOAD_ENTRY_TYPE_COLOR_ARGB = 69,
        NVTX_PAYLOAD_ENTRY_TYPE_SCOPE_ID = 70,
        NVTX_PAYLOAD_ENTRY_TYPE_PID_UINT32 = 71,
        NVTX_PAYLOAD_ENTRY_TYPE_PID_UINT64 = 72,
        NVTX_PAYLOAD_ENTRY_TYPE_TID_UINT32 = 73,
        NVTX_PAYLOAD_ENTRY_TYPE_TID_UINT64 = 74,
        NVTX_PAYLOAD_ENTRY_TYPE_CSTRING = 75,
        NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF8 = 76,
        NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF16 = 77,
        NVTX_PAYLOAD_ENTRY_TYPE_CSTRING_UTF32 = 78,
        NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE = 80,
        NVTX_PAYLOAD_ENTRY_TYPE_UNION_SELECTOR = 100,
    }
    "A schema id with a fixed meaning, or the start of a range of ids." u64 {
        NVTX_TYPE_PAYLOAD_SCHEMA_REFERENCED = 1022,
        NVTX_TYPE_PAYLOAD_SCHEMA_RAW = 1023,
        NVTX_PAYLOAD_SCHEMA_ID_STATIC_START = 0x1000000,
        NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START = 0x100000000,
    }
    "A kind of schema." u64 {
        NVTX_PAYLOAD_SCHEMA_TYPE_INVALID = 0,
        NVTX_PAYLOAD_SCHEMA_TYPE_STATIC = 1,
        NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC = 2,
        NVTX_PAYLOAD_SCHEMA_TYPE_UNION = 3,
        NVTX_PAYLOAD_SCHEMA_TYPE_UNION_WITH_INTERNAL_SELECTOR = 4,
    }
    "A flag of a schema." u64 {
        NVTX_PAYLOAD_SCHEMA_FLAG_NONE = 0,
        NVTX_PAYLOAD_SCHEMA_FLAG_DEEP_COPY = 2,
        NVTX_PAYLOAD_SCHEMA_FLAG_REFERENCED = 4,
        NVTX_PAYLOAD_SCHEMA_FLAG_COUNTER_GROUP = 8,
        NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_PUSHPOP = 0x10,
        NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_STARTEND = 0x18,
        NVTX_PAYLOAD_SCHEMA_FLAG_MARK = 0x20,
        NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_PUSH = 0x28,
        NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_POP = 0x30,
        NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_START = 0x38,
        NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_END = 0x40,
    }
    "A bit of `fieldMask`." u64 {
        NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME = 2,
        NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE = 4,
        NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_FLAGS = 8,
        NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES = 0x10,
        NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES = 0x20,
        NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE = 0x40,
        NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ALIGNMENT = 0x80,
        NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID = 0x100,
        NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_EXTENSION = 0x200,
        NVTX_PAYLOAD_ENUM_ATTR_FIELD_NAME = 2,
        NVTX_PAYLOAD_ENUM_ATTR_FIELD_ENTRIES = 4,
        NVTX_PAYLOAD_ENUM_ATTR_FIELD_NUM_ENTRIES = 8,
        NVTX_PAYLOAD_ENUM_ATTR_FIELD_SIZE = 0x10,
        NVTX_PAYLOAD_ENUM_ATTR_FIELD_SCHEMA_ID = 0x20,
        NVTX_PAYLOAD_ENUM_ATTR_FIELD_EXTENSION = 0x40,
    }
}
