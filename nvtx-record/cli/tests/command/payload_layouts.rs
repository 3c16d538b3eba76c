//! Random structs and unions, nested and packed, that a C compiler lays out and the recorder reads
//! by their schemas.

use crate::*;
use proptest::prelude::*;
use serde_json::{Map, json};
use std::fmt::Write;

/// Each C type with its entry type, and whether it is floating-point.
const SCALARS: [(&str, &str, bool); 12] = [
    ("char", "CHAR", false),
    ("unsigned short", "USHORT", false),
    ("int", "INT", false),
    ("long", "LONG", false),
    ("uint8_t", "UINT8", false),
    ("size_t", "SIZE", false),
    ("__int128", "INT128", false),
    ("_Float16", "FLOAT16", true),
    ("float", "FLOAT", true),
    ("double", "DOUBLE", true),
    ("long double", "LONGDOUBLE", true),
    ("__float128", "FLOAT128", true),
];
/// A summary keeps so many fields of a range.
const MAX_FIELDS: usize = 64;

#[derive(Clone, Debug)]
enum Shape {
    Scalar(usize),
    /// A string with room for so many bytes.
    Text(usize),
    Struct(Record),
    /// With the index of its selected member.
    Union(Record, prop::sample::Index),
}

#[derive(Clone, Debug)]
struct Record {
    /// Each with its length as an array, or 0.
    members: Vec<(Shape, usize)>,
    pack: usize,
    /// Whether the schema has the compiler's offsets and size, or leaves them to the tool.
    is_explicit: bool,
}

fn record(shape: impl Strategy<Value = Shape>) -> impl Strategy<Value = Record> {
    let members = prop::collection::vec((shape, prop_oneof![4 => Just(0), 1 => 1..3_usize]), 1..5);
    let pack = prop::sample::select(&[0, 0, 1, 2, 4, 8][..]);
    (members, pack, prop::bool::weighted(0.2)).prop_map(|(members, pack, is_explicit)| Record {
        members,
        pack,
        is_explicit,
    })
}

fn shape() -> impl Strategy<Value = Shape> {
    let leaf = prop_oneof![
        6 => (0..SCALARS.len()).prop_map(Shape::Scalar), 1 => (4..8_usize).prop_map(Shape::Text)
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        let union = (record(inner.clone()), any::<prop::sample::Index>())
            .prop_map(|(record, selected)| Shape::Union(record, selected));
        prop_oneof![2 => record(inner).prop_map(Shape::Struct), 1 => union]
    })
}

/// A member's length as an array. The header allows no arrays of strings or of unions.
fn array_len((shape, len): &(Shape, usize)) -> usize {
    if matches!(shape, Shape::Scalar(_) | Shape::Struct(_)) {
        *len
    } else {
        0
    }
}

#[derive(Default)]
struct Source {
    types: String,
    main: String,
    count: usize,
}

impl Source {
    /// Declares the type and registers its schema. Both get the name that this gives.
    fn declare(&mut self, keyword: &str, record: &Record) -> String {
        let (mut body, mut entries) = (String::new(), Vec::new());
        for (index, member) in record.members.iter().enumerate() {
            let (c_type, code) = match &member.0 {
                Shape::Scalar(scalar) => (
                    SCALARS[*scalar].0.to_owned(),
                    format!("NVTX_PAYLOAD_ENTRY_TYPE_{}", SCALARS[*scalar].1),
                ),
                Shape::Text(_) => ("char".into(), "NVTX_PAYLOAD_ENTRY_TYPE_CSTRING".into()),
                Shape::Union(inner, _) if keyword == "struct" => Some(self.declare("union", inner))
                    .map(|name| (format!("union {name}"), name))
                    .unwrap(),
                // Inside a union nothing could select another's member.
                Shape::Struct(inner) | Shape::Union(inner, _) => {
                    Some(self.declare("struct", inner))
                        .map(|name| (format!("struct {name}"), name))
                        .unwrap()
                }
            };
            let (flags, detail, brackets) = match (&member.0, array_len(member)) {
                (Shape::Text(len), _) => ("0", *len, format!("[{len}]")),
                (Shape::Union(..), _) if keyword == "struct" => {
                    write!(body, "uint8_t s{index}; ").unwrap();
                    entries.push((
                        format!("s{index}"),
                        "0, NVTX_PAYLOAD_ENTRY_TYPE_UINT8".into(),
                        0,
                    ));
                    ("0", entries.len() - 1, String::new())
                }
                (_, 0) => ("0", 0, String::new()),
                (_, len) => (
                    "NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE",
                    len,
                    format!("[{len}]"),
                ),
            };
            write!(body, "{c_type} m{index}{brackets}; ").unwrap();
            entries.push((format!("m{index}"), format!("{flags}, {code}"), detail));
        }
        self.count += 1;
        let (name, pack) = (format!("t{}", self.count), record.pack);
        let pragma = if pack == 0 {
            String::new()
        } else {
            pack.to_string()
        };
        writeln!(
            self.types,
            "#pragma pack({pragma})\n{keyword} {name} {{ {body}}};\n#pragma pack()"
        )
        .unwrap();
        let given = |expression: String| {
            if record.is_explicit {
                expression
            } else {
                "0".into()
            }
        };
        let entry = |(member, kind, detail): &(String, String, usize)| {
            format!(
                "{{{kind}, \"{member}\", 0, {detail}, {}}}, ",
                given(format!("offsetof({keyword} {name}, {member})"))
            )
        };
        let (list, size) = (
            entries.iter().map(entry).collect::<String>(),
            given(format!("sizeof({keyword} {name})")),
        );
        let kind = if keyword == "union" {
            "UNION"
        } else {
            "STATIC"
        };
        let attributes = format!(
            "0xFC, 0, NVTX_PAYLOAD_SCHEMA_TYPE_{kind}, 0, (nvtxPayloadSchemaEntry_t[]){{{list}}}, \
             {}, {size}, {pack}",
            entries.len()
        );
        writeln!(
            self.main,
            "uint64_t {name} = nvtxPayloadSchemaRegister(0, \
             &(nvtxPayloadSchemaAttr_t){{{attributes}}});"
        )
        .unwrap();
        name
    }

    /// Gives each value under `path` a number of its own, and notes what the summary is to show.
    fn fill(&mut self, shape: &Shape, path: &str, expected: &mut Map<String, Value>) {
        let number = expected.len() + 1;
        let (statement, value) = match shape {
            Shape::Scalar(scalar) if SCALARS[*scalar].2 => (
                format!("value.{path} = -{number}.25"),
                json!(-(number as f64) - 0.25),
            ),
            Shape::Scalar(_) => (format!("value.{path} = {number}"), json!(number)),
            Shape::Text(_) => (
                format!("memcpy(value.{path}, \"{number:03}\", 4)"),
                json!(format!("{number:03}")),
            ),
            Shape::Struct(record) | Shape::Union(record, _) => {
                return self.fill_struct(record, &format!("{path}."), expected);
            }
        };
        writeln!(self.main, "{statement};").unwrap();
        expected.insert(path.into(), value);
    }

    fn fill_struct(&mut self, record: &Record, prefix: &str, expected: &mut Map<String, Value>) {
        for (index, member) in record.members.iter().enumerate() {
            let Shape::Union(union, selected) = &member.0 else {
                self.fill_member(member, &format!("{prefix}m{index}"), expected);
                continue;
            };
            let selected = selected.index(union.members.len());
            writeln!(self.main, "value.{prefix}s{index} = {selected};").unwrap();
            expected.insert(format!("{prefix}s{index}"), json!(selected));
            self.fill_member(
                &union.members[selected],
                &format!("{prefix}m{index}.m{selected}"),
                expected,
            );
        }
    }

    fn fill_member(
        &mut self,
        member: &(Shape, usize),
        path: &str,
        expected: &mut Map<String, Value>,
    ) {
        match array_len(member) {
            0 => self.fill(&member.0, path, expected),
            len => (0..len)
                .for_each(|index| self.fill(&member.0, &format!("{path}[{index}]"), expected)),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 200, ..nvtx_tests::seeded(8) })]

    #[test]
    #[ignore = "needs a C compiler and NVIDIA's headers"]
    fn each_value_is_read_from_where_the_compiler_put_it(
        records in prop::collection::vec(record(shape()), 20..40),
    ) {
        let (mut source, mut cases) = (Source::default(), Vec::new());
        for record in &records {
            let (name, mut expected) = (source.declare("struct", record), Map::new());
            writeln!(
                source.main,
                "{{ struct {name} value; memset(&value, 0xA5, sizeof value);"
            )
            .unwrap();
            source.fill_struct(record, "", &mut expected);
            writeln!(
                source.main,
                "nvtxRangePushA(\"{name}\"); \
                 nvtxRangePopPayload(0, \
                 &(nvtxPayloadData_t){{{name}, sizeof value, &value}}, 1); }}"
            ).unwrap();
            cases.extend((expected.len() <= MAX_FIELDS).then_some((name, expected)));
        }
        let client = Program::host("./client");
        let text = format!(
            "#include <nvtx3/nvToolsExtPayload.h>\n#include <stddef.h>\n#include <string.h>\n\
             {}int main(void) {{\n{}}}\n",
            source.types, source.main
        );
        std::fs::write(client.path("client.c"), text).unwrap();
        client
            .beside([
                "cc",
                "-w",
                "client.c",
                "-o",
                "client",
                "-ldl",
                "-I",
                &nvtx_tests::outside_tool("NVTX_INCLUDE"),
            ])
            .run();
        recorded(&client, &[]).run();
        prop_assert_eq!(
            (&summary(&client)["notes"], cases.len() > 10),
            (&json!([]), true)
        );
        for (name, expected) in cases {
            prop_assert_eq!(
                &row(&client, &name)["slowest"][0]["fields"],
                &Value::from(expected),
                "{}",
                name
            );
        }
    }
}
