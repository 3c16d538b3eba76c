//! What the reports say of device ranges, on the driver double.

use crate::gpu::{Gpu, MS, flush};
use crate::*;
use nvtx::cuda::device_scope;
use nvtx_tests::{double, program};
use nvtx_tracing::StreamSpan;
use tracing::{info_span, trace_span};

fn row_of(program: &Program, kind: &str, name: &str) -> Value {
    let summary = summary(program);
    let mut rows = summary["rows"].as_array().unwrap().iter();
    let row = rows.find(|row| row["kind"] == kind && row["name"] == name);
    row.unwrap_or_else(|| panic!("no {kind} {name}: {summary}"))
        .clone()
}

/// Requests whose model takes 20 ms on the GPU, and four times `MLP_MS`.
fn serve() {
    nvtx_tracing::init();
    let gpu = Gpu::new(0);
    let (stream, mlp_ms) = (
        gpu.stream(),
        std::env::var("MLP_MS").unwrap().parse::<u64>().unwrap(),
    );
    let (layer, mlp) = (trace_span!("layer"), trace_span!("mlp"));
    for _ in 0..5 {
        let _request = info_span!("request").entered();
        // The launches must be ahead of the GPU, however slow the machine is.
        gpu.spin(&stream, 100 * MS);
        info_span!("forward")
            .on_stream_nested(&stream)
            .in_scope(|| {
                for _ in 0..4 {
                    let _layer = layer.enter();
                    gpu.spin(&stream, 5 * MS);
                    mlp.in_scope(|| mlp.in_scope(|| gpu.spin(&stream, mlp_ms * MS)));
                }
            });
        stream.synchronize().unwrap();
    }
    flush();
}

#[test]
fn rows_the_tree_and_diff_have_the_gpus_time() {
    let program = program(|| serve()).with_cuda_double();
    let said = recorded(&program.env("MLP_MS", "5"), &["--tree"])
        .run()
        .stderr;
    let expected = [
        ("span", "forward", 200.0, 0.0),
        ("scope", "layer", 200.0, 100.0),
        ("scope", "mlp", 100.0, 100.0),
        ("deferred", "mlp", 100.0, 100.0),
    ];
    for (kind, name, total, own) in expected {
        let row = row_of(&program, kind, name);
        let errors = [
            millis(&row["gpu_ns"]) - total,
            millis(&row["gpu_self_ns"]) - own,
        ];
        assert!(
            errors.iter().all(|error| error.abs() < 10.0) && row["gpu_count"] == row["count"],
            "{row}"
        );
    }
    assert_eq!(row_of(&program, "span", "request").get("gpu_ns"), None);
    let tree = said.split_once("GPU total  GPU self  call tree").unwrap().1;
    let line = tree
        .lines()
        .find(|line| line.ends_with("layer@tracing"))
        .unwrap();
    let numbers: Vec<f64> = line
        .split(' ')
        .filter_map(|word| word.parse().ok())
        .collect();
    assert!(
        (numbers[3] - 200.0).abs() < 10.0 && (numbers[4] - 100.0).abs() < 10.0,
        "{said}"
    );

    std::fs::rename(program.path("summary.json"), program.path("old.json")).unwrap();
    recorded(&program.env("MLP_MS", "25"), &[]).run();
    let outcome = command(
        &program,
        &["diff", "old.json", "summary.json", "--fail-above", "50%"],
    )
    .try_run();
    let mut on_gpu = outcome
        .stdout
        .lines()
        .filter(|line| line.contains("on the GPU"));
    assert!(
        outcome.status.code() == Some(1) && on_gpu.next().unwrap().ends_with("mlp@tracing"),
        "{outcome:?}"
    );
}

#[test]
#[cfg(target_os = "linux")]
#[cfg_attr(slowed, ignore = "an emulator's CPU time is not the program's")]
fn a_request_that_spins_or_sleeps_in_a_synchronise_waited_for_the_gpu() {
    let program = program(|| serve()).with_cuda_double().env("MLP_MS", "60");
    for (settings, options) in [
        ("spin=1", &[][..]),
        ("spin=1", &["--no-sampling"]),
        ("spin=0", &[]),
    ] {
        recorded(&program.env("CUDA_DOUBLE", settings), options).run();
        let request = row_of(&program, "span", "request");
        let cause = request["slowest"][2]["cause"].as_str().unwrap();
        assert!(
            cause.contains("in request, waiting for the GPU to run forward, mostly mlp"),
            "{cause}"
        );
        assert!(
            millis(&request["running_ns"]) < millis(&request["total_ns"]) / 3.0,
            "{request}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
#[cfg_attr(
    any(slowed, not(target_arch = "x86_64")),
    ignore = "needs stacks, which only a real x86-64 has"
)]
fn a_wait_is_put_down_to_the_gpu_only_on_evidence() {
    let program = program(|| {
        nvtx_tracing::init();
        let gpu = Gpu::new(0);
        let stream = gpu.stream();
        let sleep = |millis| std::thread::sleep(std::time::Duration::from_millis(millis));
        for (name, gpu_ms) in [("by chance", 400), ("long after", 50)] {
            nvtx::scope!("{name}");
            device_scope(&stream, "kernel", || gpu.spin(&stream, gpu_ms * MS));
            sleep(400);
        }
        device_scope(&stream, "download", || {
            gpu.spin(&stream, 400 * MS);
            stream.synchronize().unwrap();
        });
        let task = info_span!("task");
        task.in_scope(|| device_scope(&stream, "awaited", || gpu.spin(&stream, 1000 * MS)));
        stream.synchronize().unwrap();
        task.in_scope(|| ());
        flush();
    })
    .with_cuda_double();
    recorded(&program, &[]).run();
    let cause = |kind, name| row_of(&program, kind, name)["slowest"][0]["cause"].to_string();
    for name in ["by chance", "long after"] {
        assert!(
            cause("scope", name).contains("in clock_nanosleep from"),
            "{}",
            cause("scope", name)
        );
    }
    for (cause, range) in [
        (cause("scope", "download"), "download"),
        (cause("span", "task"), "awaited"),
    ] {
        assert!(
            cause.contains(&format!("waiting for the GPU to run {range}")),
            "{cause}"
        );
    }
}

#[test]
#[cfg_attr(
    windows,
    ignore = "Windows ends the collector with no notice, so its ranges are only counted"
)]
fn with_no_flush_what_has_finished_is_delivered_and_the_rest_is_counted() {
    let program = program(|| {
        let gpu = Gpu::new(0);
        let (stream, other) = (gpu.stream(), gpu.stream());
        // Finished ranges wait for the one around them.
        std::mem::forget(nvtx::device_range!(&stream, "never closed"));
        for _ in 0..10 {
            device_scope(&stream, "kernel", || gpu.spin(&stream, MS));
        }
        device_scope(&stream, "endless", || gpu.spin(&stream, 3_600_000 * MS));
        double::fail(c"cuStreamGetId", 2);
        device_scope(&other, "failed", || ());
        other
            .begin_capture(cudarc::driver::sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)
            .unwrap();
        device_scope(&other, "captured", || ());
        std::thread::sleep(std::time::Duration::from_secs(2));
    })
    .with_cuda_double();
    let said = recorded(&program, &[]).run().stderr;
    let counts = &summary(&program)["device_ranges"];
    assert_eq!(
        ["completed", "pending", "failed", "captured"].map(|key| counts[key].clone()),
        [10, 1, 1, 1]
    );
    assert_eq!(row_of(&program, "deferred", "kernel")["count"], 10);
    for why in [
        "call nvtx::cuda::flush",
        "captured into a graph",
        "driver failed",
    ] {
        assert!(
            said.contains(why) && summary(&program)["notes"].to_string().contains(why),
            "{said}"
        );
    }
}

#[test]
fn stamps_that_run_backwards_put_the_rows_in_doubt() {
    let program = program(|| {
        let gpu = Gpu::new(0);
        let stream = gpu.stream();
        for _ in 0..100 {
            device_scope(&stream, "kernel", || gpu.spin(&stream, MS));
        }
        flush();
    })
    .with_cuda_double();
    let said = recorded(&program.env("CUDA_DOUBLE", "noise=3000"), &[])
        .run()
        .stderr;
    assert!(
        said.contains("stamps ran backwards") && said.contains("kernel (each GPU time may be"),
        "{said}"
    );
    assert!(millis(&row_of(&program, "deferred", "kernel")["gpu_doubt_ns"]) > 1.0);
    let said = recorded(&program, &[]).run().stderr;
    assert!(
        !said.contains("ran backwards") && !said.contains("each GPU time"),
        "{said}"
    );
}
