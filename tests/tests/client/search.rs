//! Finding and initialising the tool.

use nvtx::ToolStatus;
use nvtx::sys::__private::FUNCTIONS;
use nvtx::sys::ToolSource;
use nvtx_tests::{library, program};

fn report() {
    nvtx::mark!("first");
    eprint!("{}", nvtx::status());
}

#[test]
fn with_no_tool_nothing_is_evaluated_or_printed() {
    let outcome = program(|| {
        let never = || -> u32 { panic!("an argument was evaluated") };
        let _guard =
            nvtx::range!(category: never(), color: never(), payload: never(), "{}", never());
        nvtx::scope!("{}", never());
        nvtx::name_thread!("{}", never());
        nvtx::Counter::<i64>::new("c").sample_with(|| never().into());
        let lazy = nvtx::Lazy(|| nvtx::Event::new("lazy").payload(never()));
        nvtx::deferred::mark(lazy, std::time::Instant::now());
        nvtx_tests::block_on(nvtx::FutureExt::nvtx_range(async {}, lazy));
        assert!(!nvtx::Domain::global().is_enabled(), "{}", nvtx::status());
        assert_eq!(nvtx::status().tool, ToolStatus::NotFound);
    })
    .run();
    assert_eq!(outcome.stderr, "");
}

#[test]
fn the_first_call_reaches_the_tool_at_any_path() {
    let program = program(|| report());
    let path = program
        .path("a tööl 工具")
        .with_extension(std::env::consts::DLL_EXTENSION);
    std::fs::copy(library("raw_tool"), &path).unwrap();
    let outcome = program.tool(&path).run();
    assert_eq!(outcome.log[0], "init version 3 sizes [16, 9, 15, 7, 16, 7]");
    assert_eq!(
        outcome.calls(),
        [
            r#"DomainRegisterStringA(0x0, "first")"#,
            r##"MarkEx(#"first")"##
        ]
    );
    assert_eq!(
        outcome.stderr,
        format!("NVTX tool attached: {}", path.display())
    );
}

#[test]
fn an_unusable_library_is_explained_in_the_loaders_words() {
    let program = program(|| {
        report();
        assert!(
            matches!(raw_tool::attach(), Err(ToolStatus::LoadFailed { .. })),
            "{}",
            nvtx::status()
        );
    });
    let mut foreign = std::fs::read(library("raw_tool")).unwrap();
    // The other word size in ELF; Itanium in PE.
    let machine = u32::from_le_bytes(foreign[60..64].try_into().unwrap()) as usize + 4;
    if cfg!(windows) {
        foreign[machine..machine + 2].copy_from_slice(&[0, 2])
    } else {
        foreign[4] ^= 3
    }
    std::fs::write(program.path("foreign.bin"), foreign).unwrap();
    std::fs::write(program.path("text.bin"), "no library ".repeat(100)).unwrap();
    let cases = [
        (program.path("missing.bin"), "No such file", "os error 126"),
        (program.path("text.bin"), "invalid ELF header", "os error"),
        (
            program.path("foreign.bin"),
            "wrong ELF class",
            "os error 193",
        ),
        (
            library("test_plugin"),
            "undefined symbol: InitializeInjectionNvtx2",
            "no InitializeInjectionNvtx2",
        ),
    ];
    for (path, on_unix, on_windows) in cases {
        let status = program.tool(&path).run().stderr;
        assert!(
            status.starts_with(&format!("no NVTX tool: cannot use {}: ", path.display())),
            "{status}"
        );
        assert!(
            status.contains(if cfg!(windows) { on_windows } else { on_unix }),
            "{status}"
        );
    }
}

#[test]
fn the_environment_can_switch_it_off_or_have_it_log() {
    let program = program(|| report()).raw_tool("");
    let off = program.env("NVTX_DISABLE", "1").run();
    assert_eq!(
        (off.log.len(), &*off.stderr),
        (0, "no NVTX tool: disabled by NVTX_DISABLE")
    );
    assert_eq!(program.env("NVTX_DISABLE", "0").run().count("MarkEx"), 1);
    let said = program.tool("./.").run().stderr;
    assert!(said.contains("disabled by"), "{said}");
    let said = program.env("NVTX_LOG", "1").run().stderr;
    assert!(said.starts_with("nvtx: NVTX tool attached: "), "{said}");
}

#[test]
fn racing_threads_initialise_once_and_lose_nothing() {
    let outcome = program(|| {
        static DOMAIN: nvtx::Domain = nvtx::Domain::new("d");
        std::thread::scope(|scope| {
            (0..8).for_each(|_| drop(scope.spawn(|| nvtx::mark!(domain: DOMAIN, "raced"))))
        });
    })
    .raw_tool("slow")
    .run();
    assert_eq!(outcome.log[1], "init done");
    let counts = [
        "init version",
        "DomainCreateA",
        "DomainRegisterStringA",
        r##"DomainMarkEx(#"d", #"raced")"##,
    ]
    .map(|call| outcome.count(call));
    assert_eq!(counts, [1, 1, 1, 8]);
}

#[test]
fn a_tool_that_refuses_is_never_called_again() {
    let outcome = program(|| {
        report();
        unsafe { nvtx_tests::every_function::call() };
    })
    .raw_tool("refuse")
    .run();
    assert_eq!(outcome.log.last().unwrap(), "init done");
    assert!(
        outcome.stderr.contains("refused to initialise"),
        "{outcome:?}"
    );
}

#[test]
fn calls_from_inside_the_tools_initialisation_return_at_once() {
    let outcome = program(|| {
        let hook: fn(&str) = |line| {
            if line.starts_with("init ") {
                nvtx::scope!("too early");
                assert_eq!(nvtx::status().tool, ToolStatus::Initializing);
            }
        };
        raw_tool::HOOK.set(hook).unwrap();
        raw_tool::attach().unwrap();
        nvtx::plain::mark("after");
    })
    .run();
    assert_eq!(outcome.calls(), [r#"MarkEx("after")"#]);
}

#[test]
fn a_tool_from_rust_attaches_late_and_once() {
    let outcome = program(|| {
        static DOMAIN: nvtx::Domain = nvtx::Domain::new("d");
        let site = || nvtx::range!(domain: DOMAIN, "site");
        let (range, scope) = (site(), nvtx::plain::push("before"));
        raw_tool::attach().unwrap();
        drop((range, scope));
        drop(site());
        assert_eq!(
            raw_tool::attach(),
            Err(ToolStatus::Attached(ToolSource::Program("raw tool")))
        );
    })
    .run();
    assert_eq!(
        outcome.calls()[2..],
        [
            r##"DomainRangeStartEx(#"d", #"site")"##,
            r##"DomainRangeEnd(#"d", 0x10000000001)"##
        ]
    );
}

#[test]
fn the_environments_tool_comes_before_the_programs() {
    let outcome = program(|| {
        assert!(
            matches!(
                raw_tool::attach(),
                Err(ToolStatus::Attached(ToolSource::Library(_)))
            ),
            "{}",
            nvtx::status()
        )
    })
    .raw_tool("")
    .run();
    assert_eq!(outcome.count("init version"), 1);
}

#[test]
fn the_search_keeps_the_last_system_error() {
    program(|| {
        let error = std::fs::File::open("missing").unwrap_err();
        nvtx::mark!("first");
        assert_eq!(
            std::io::Error::last_os_error().raw_os_error(),
            error.raw_os_error()
        );
    })
    .tool(library("test_plugin"))
    .run();
}

#[test]
fn every_function_reaches_its_own_slot_and_a_refused_extension_costs_only_itself() {
    let program = program(|| unsafe { nvtx_tests::every_function::call() });
    for (options, missing) in [("", 0), ("refuse=2", 18), ("refuse=4", 6), ("refuse=1", 17)] {
        let outcome = program.raw_tool(&format!("addresses {options}")).run();
        let called = FUNCTIONS
            .iter()
            .filter(|function| outcome.count(&format!("{}(", &function.name[4..])) == 1);
        assert_eq!(
            (called.count(), outcome.calls().len()),
            (105 - missing, 105 - missing),
            "{options}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_drivers_tool_is_used_only_if_a_file_asks_for_it() {
    use std::os::unix::fs::PermissionsExt;
    let program = program(|| {
        // Root's file is in a folder of the system's.
        unsafe { libc::setuid(65534) };
        report();
    });
    let program = program
        .with_library(&library("cuda_double"), "libcuda.so.1")
        .with_library(&library("raw_tool"), "tool.so");
    let program = program
        .env("CUDA_DOUBLE_TOOL", "tool.so")
        .env("XDG_RUNTIME_DIR", program.path("."));
    assert_eq!(program.run().log.len(), 0);

    std::fs::create_dir_all(program.path("nvidia/nvtx")).unwrap();
    std::fs::write(program.path("nvidia/nvtx/nvtx-cuda.yaml"), "").unwrap();
    for file in [".", "calls"] {
        std::fs::set_permissions(program.path(file), PermissionsExt::from_mode(0o777)).unwrap();
    }
    let outcome = program.run();
    assert_eq!(
        (outcome.count("MarkEx"), outcome.count("init extension")),
        (1, 2)
    );
    assert!(
        outcome.stderr.ends_with("the CUDA driver's tool"),
        "{outcome:?}"
    );
}

#[test]
#[cfg(windows)]
fn the_driver_is_loaded_only_from_the_systems_folders() {
    let program = program(|| {
        #[link(name = "kernel32")]
        unsafe extern "system" {
            fn AddDllDirectory(folder: *const u16) -> usize;
        }
        // A folder that the program itself vouches for counts as the system's.
        if let Ok(folder) = std::env::var("TRUSTED") {
            assert_ne!(
                unsafe { AddDllDirectory(nvtx_tests::wide(&folder).as_ptr()) },
                0
            );
        }
        report();
    });
    let program = program
        .with_cuda_double()
        .env("CUDA_DOUBLE_TOOL", library("raw_tool"))
        .env("LOCALAPPDATA", program.path("."));
    std::fs::copy(library("cuda_double"), program.path("nvcuda.dll")).unwrap();
    std::fs::create_dir_all(program.path("NVIDIA Corporation/NVTX")).unwrap();
    std::fs::write(program.path("NVIDIA Corporation/NVTX/nvtx-cuda.yaml"), "").unwrap();
    assert_eq!(
        program.run().log.len(),
        0,
        "a driver on PATH or in the current folder was loaded"
    );
    assert_eq!(
        program
            .env("TRUSTED", program.path("libraries"))
            .run()
            .count("MarkEx"),
        1
    );
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs root, to make a set-group-ID program"]
fn a_privileged_process_ignores_the_environments_tool() {
    use std::os::unix::fs::PermissionsExt;
    let program = program(|| report()).raw_tool("");
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let copy = folder.path().join("privileged");
    // By another process, so that no test forks while the file is open for writing.
    program
        .beside([
            "cp".as_ref(),
            std::env::current_exe().unwrap().as_os_str(),
            copy.as_os_str(),
        ])
        .run();
    std::os::unix::fs::chown(&copy, None, Some(65534)).unwrap();
    std::fs::set_permissions(&copy, PermissionsExt::from_mode(0o2755)).unwrap();
    let outcome = program.with_file(&copy).run();
    assert_eq!(outcome.log.len(), 0);
    assert!(
        outcome.stderr.contains("this process is privileged"),
        "{}",
        outcome.stderr
    );
}
