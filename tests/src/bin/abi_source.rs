//! Prints a C program that compiles against NVIDIA's headers only if our sizes, offsets, constants,
//! slots and signatures are theirs. When run, it calls every function.

use nvtx_sys::__private::{CONSTANTS, FUNCTIONS, Function, LAYOUTS, Module};
use nvtx_sys::*;
use nvtx_tests::every_function::{c_main, c_type};

fn check(condition: String) {
    println!("_Static_assert({condition}, \"{condition}\");");
}

fn main() {
    println!("#include \"all_headers.h\"");
    for layout in LAYOUTS.iter().copied().flatten() {
        let name = match layout.name {
            "payload_t" | "identifier_t" => format!("union {}", layout.name),
            name => name.into(),
        };
        check(format!(
            "sizeof({name}) == {} && _Alignof({name}) == {}",
            layout.size, layout.align
        ));
        for (field, offset, size) in layout.fields {
            let field = field.trim_start_matches("r#");
            check(format!(
                "offsetof({name}, {field}) == {offset} && sizeof((({name} *)0)->{field}) == {size}"
            ));
        }
    }
    check(format!("sizeof(wchar_t) == {}", size_of::<wchar_t>()));
    let handles = [
        (
            "NVTX_MEM_HEAP_HANDLE_PROCESS_WIDE",
            NVTX_MEM_HEAP_HANDLE_PROCESS_WIDE,
        ),
        (
            "NVTX_MEM_PERMISSIONS_HANDLE_PROCESS_WIDE",
            NVTX_MEM_PERMISSIONS_HANDLE_PROCESS_WIDE,
        ),
        ("NVTX_MEM_HEAP_HANDLE_NO_TOOL", NVTX_MEM_HEAP_HANDLE_NO_TOOL),
        (
            "NVTX_MEM_REGION_HANDLE_NO_TOOL",
            NVTX_MEM_REGION_HANDLE_NO_TOOL,
        ),
        (
            "NVTX_MEM_PERMISSIONS_HANDLE_NO_TOOL",
            NVTX_MEM_PERMISSIONS_HANDLE_NO_TOOL,
        ),
    ];
    for (name, handle) in handles {
        check(format!("(intptr_t){name} == {}", handle.addr() as isize));
    }
    for (name, value) in CONSTANTS.iter().copied().flatten() {
        // Only the implementation's headers have these.
        let guard = if name.starts_with("NVTX_EXTENSION_") {
            "ifndef NVTX_NO_IMPL"
        } else {
            "if 1"
        };
        println!("#{guard}");
        check(format!("(long long){name} == {value}LL"));
        println!("#endif");
    }
    for module in Module::CLASSIC {
        let name = format!("{module:?}").to_uppercase();
        check(format!(
            "NVTX_CB_MODULE_{name} == {} && NVTX_CBID_{name}_SIZE == {}",
            module.id(),
            module.table_size()
        ));
    }
    for Function {
        name,
        module,
        slot,
        arguments,
        result,
    } in FUNCTIONS
    {
        check(if Module::CLASSIC.contains(module) {
            format!(
                "NVTX_CBID_{}_{} == {slot}",
                format!("{module:?}").to_uppercase(),
                &name[4..]
            )
        } else {
            format!("NVTX3EXT_CBID_{name} == {slot}")
        });
        let arguments = if arguments.is_empty() {
            "void".into()
        } else {
            arguments
                .iter()
                .map(|rust| c_type(rust))
                .collect::<Vec<_>>()
                .join(", ")
        };
        check(format!(
            "__builtin_types_compatible_p(__typeof__(&{name}), {} (NVTX_API *)({arguments}))",
            c_type(result)
        ));
    }
    print!("{}", c_main());
}
