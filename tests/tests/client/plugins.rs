//! Several copies of NVTX in one process, and copies that come and go.

use nvtx::sys::__private::FUNCTIONS;
use nvtx_tests::{function, library, program};

type Work = extern "C" fn(extern "C" fn());

extern "C" fn in_host() {
    nvtx::scope!(domain: nvtx::Domain::named("shared"), "host");
}

#[test]
fn a_plugin_can_be_loaded_and_closed_repeatedly_before_a_fork() {
    let program = program(|| {
        for _ in 0..20 {
            let plugin =
                unsafe { libloading::Library::new(library("test_plugin").as_os_str()) }.unwrap();
            unsafe { plugin.get::<Work>(c"plugin_work") }.unwrap()(in_host);
            plugin.close().unwrap();
        }
        // The tool holds pointers into the plugin, so it stays; with no tool it must really go.
        #[cfg(target_os = "linux")]
        assert_eq!(
            std::fs::read_to_string("/proc/self/maps")
                .unwrap()
                .contains("test_plugin"),
            nvtx::is_attached()
        );
        #[cfg(unix)]
        nvtx_tests::in_fork(|| in_host());
    });
    program.run();
    let outcome = program.raw_tool("").run();
    assert_eq!(
        (
            outcome.count("init version"),
            outcome.count(r##"DomainRangePushEx(#"shared", #"plugin")"##)
        ),
        (2, 20)
    );
}

#[test]
fn two_copies_and_a_client_of_the_c_library_share_one_recorder() {
    let program = program(|| {
        extern "C" fn through_c() {
            let c = library("nvToolsExt");
            unsafe {
                let domain = function::<extern "system" fn(*const std::ffi::c_char) -> usize>(
                    &c,
                    c"nvtxDomainCreateA",
                )(c"shared".as_ptr());
                in_host();
                // Closes the plugin's range, which only a shared stack allows.
                assert_eq!(
                    function::<extern "system" fn(usize) -> i32>(&c, c"nvtxDomainRangePop")(domain),
                    0
                );
            }
        }
        unsafe { function::<Work>(library("test_plugin"), c"plugin_work")(through_c) };
    });
    program
        .tool(library("nvtx_record_inject"))
        .env("NVTX_RECORD_LOG", "log")
        .run();
    let report =
        nvtx_record::convert(program.path("log"), program.path("trace"), |_, _| ()).unwrap();
    let [plugin, host] = [0, 1].map(|row| report.rows[row].times.unwrap());
    assert_eq!(
        (&*report.rows[0].name, plugin.self_time + host.total),
        ("plugin", plugin.total)
    );
    assert!(
        report.notes[0].ends_with("pop with no push (1 times)"),
        "{report}"
    );
}

#[test]
fn the_c_library_exports_every_function_and_initialises_on_null() {
    let program = program(|| unsafe {
        for line in FUNCTIONS {
            function::<*const ()>(
                library("nvToolsExt"),
                &std::ffi::CString::new(line.name).unwrap(),
            );
        }
        function::<extern "system" fn(usize)>(library("nvToolsExt"), c"nvtxInitialize")(0);
        let push = function::<extern "system" fn(*const nvtx::sys::wchar_t) -> i32>(
            library("nvToolsExt"),
            c"nvtxRangePushW",
        );
        eprint!("{}", push(nvtx_tests::wide("wide 😀").as_ptr()));
    });
    assert_eq!(program.run().stderr, "-2");
    assert_eq!(
        program.raw_tool("").run().calls(),
        ["Initialize(0x0)", r#"RangePushW(L"wide 😀")"#]
    );
}
