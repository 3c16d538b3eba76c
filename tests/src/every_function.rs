//! Calls all 105 functions with made-up arguments, from Rust and as C source, so that the two can
//! be compared. The pointers point nowhere: use no tool, or the raw tool with `addresses`.

use nvtx_sys::__private::FUNCTIONS;
use nvtx_sys::*;
use std::ffi::{c_char, c_int, c_void};
use std::fmt::Write;

/// A number that differs from one argument to the next and fits every type.
fn number(function: usize, argument: usize) -> usize {
    1 + (function * 7 + argument) % 120
}

trait MadeUp {
    fn made_up(number: usize) -> Self;
}

macro_rules! made_up {
    ($($($type:ty),* => |$number:pat_param| $value:expr;)*) => {$($(
        impl MadeUp for $type {
            fn made_up($number: usize) -> Self {
                $value
            }
        }
    )*)*};
}

made_up! {
    u8, i32, u32, i64, u64, usize, f64 => |number| number as _;
    TimestampProvider, TimestampProviderWithData => |_| None;
}

impl<T> MadeUp for *const T {
    fn made_up(number: usize) -> Self {
        std::ptr::without_provenance(number)
    }
}

impl<T> MadeUp for *mut T {
    fn made_up(number: usize) -> Self {
        std::ptr::without_provenance_mut(number)
    }
}

macro_rules! call_all {
    ($($module:ident $abi:literal {
        $(
            $(#[$doc:meta])*
            $slot:literal $name:ident($($arg:ident: $type:ty),*) $(-> $result:ty = $default:expr)?;
        )*
    })*) => {
        /// Makes the calls and prints each result on standard error.
        ///
        /// # Safety
        /// The tool, if any, must follow no pointer.
        #[allow(unused, clippy::unnecessary_cast, clippy::let_unit_value)]
        pub unsafe fn call() {
            let mut functions = 0..;
            $($({
                let (function, mut arguments) = (functions.next().unwrap(), 0..);
                // SAFETY: the caller's contract.
                let result = unsafe {
                    $name($(<$type>::made_up(number(function, arguments.next().unwrap()))),*)
                };
                $(eprintln!("{} {}", stringify!($name), result as $result as i64);)?
            })*)*
        }
    };
}

with_function_table!(call_all);

/// The C spelling of a type in the function table.
pub fn c_type(rust: &str) -> String {
    let (qualifier, pointee) = match rust
        .strip_prefix('*')
        .and_then(|pointer| pointer.trim_start().split_once(char::is_whitespace))
    {
        Some(("const", pointee)) => ("const ", pointee),
        Some(("mut", pointee)) => ("", pointee),
        _ => {
            return match rust {
                "" | "c_void" => "void".into(),
                "c_char" | "c_int" => rust[2..].into(),
                "u8" | "u32" | "u64" => format!("uint{}_t", &rust[1..]),
                "i32" | "i64" => format!("int{}_t", &rust[1..]),
                "usize" => "size_t".into(),
                "f64" => "double".into(),
                "TimestampProvider" => "int64_t (*)(void)".into(),
                "TimestampProviderWithData" => "int64_t (*)(void *)".into(),
                name => name.into(),
            };
        }
    };
    format!("{qualifier}{} *", c_type(pointee))
}

/// A C `main` that does what [`call`] does.
pub fn c_main() -> String {
    let mut source = String::from("int main(void) {\n");
    for (index, function) in FUNCTIONS.iter().enumerate() {
        let argument = |(position, rust): (usize, &&str)| {
            format!(
                "({})(uintptr_t){}",
                c_type(rust),
                if rust.starts_with("Timestamp") {
                    0
                } else {
                    number(index, position)
                }
            )
        };
        let call = format!(
            "{}({})",
            function.name,
            function
                .arguments
                .iter()
                .enumerate()
                .map(argument)
                .collect::<Vec<_>>()
                .join(", ")
        );
        let widen = if function.result.ends_with("Handle_t") || function.result.ends_with("User_t")
        {
            "(uintptr_t)"
        } else {
            ""
        };
        match function.result {
            "" => writeln!(source, "  {call};"),
            _ => writeln!(
                source,
                "  fprintf(stderr, \"{} %lld\\n\", (long long){widen}{call});",
                function.name
            ),
        }
        .unwrap();
    }
    source + "  return 0;\n}\n"
}
