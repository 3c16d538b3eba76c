//! The double under the real Nsight Systems.

use crate::*;
use nvtx::cuda::SetName;
use nvtx_tests::{example, nsight, program};

#[test]
#[ignore = "needs Nsight Systems"]
fn nsight_shows_short_launches_and_the_kernels_of_two_overlapping_streams() {
    let program = program(|| {
        let gpu = Gpu::new(0);
        let streams = [("left", gpu.stream(), 200), ("right", gpu.stream(), 300)];
        nvtx::mark!("warm");
        for (name, stream, length) in &streams {
            stream.set_nvtx_name(*name);
            gpu.spin(stream, 300 * MS);
            nvtx::cuda::device_scope(stream, *name, || gpu.spin(stream, length * MS));
        }
        flush();
        // Nsight stamps this mark between the two readings, which ties its timeline to the
        // double's.
        let before = nvtx_tool::now();
        nvtx::plain::mark("origin");
        eprintln!(
            "TIMES {:?}",
            [
                [before, nvtx_tool::now()],
                double::kernel(1),
                double::kernel(3)
            ]
        );
    });
    let profile = nsight::profile(&program.with_cuda_double(), &[]);
    let times = profile
        .outcome
        .stderr
        .lines()
        .find_map(|line| line.strip_prefix("TIMES "))
        .unwrap();
    let [[before, after], left, right]: [[i64; 2]; 3] = serde_json::from_str(times).unwrap();
    let (shift, doubt) = (
        profile.all("mark", "origin")[0].start - before,
        after - before + tolerance() as i64,
    );
    for (name, [start, end]) in [("left", left), ("right", right)] {
        let (launch, device) = (profile.all("scope", name)[0], profile.all("range", name)[0]);
        assert!(
            launch.end < device.start && launch.fields["stream"] == device.fields["stream"],
            "{launch:?}, then {device:?}"
        );
        assert!(
            (device.start - shift - start).abs() < doubt
                && (device.end - device.start - (end - start)).abs() < doubt,
            "{device:?}"
        );
        assert!(device.category_name.starts_with(name), "{device:?}");
    }
    assert!(
        profile.all("range", "right")[0].start < profile.all("range", "left")[0].end,
        "{:?}",
        profile.events
    );
    assert_eq!(
        (
            profile.query("SELECT * FROM NVTX_SCOPES").len(),
            profile.complaints()
        ),
        (2, vec![])
    );
}

#[test]
#[ignore = "needs Nsight Systems"]
fn nsight_shows_the_stream_examples_spans_with_their_fields() {
    let profile = nsight::profile(
        &Program::new(example("cuda_stream")).with_cuda_double(),
        &[],
    );
    assert_eq!(
        (
            profile.all("scope", "scale_add").len(),
            profile.all("range", "scale_add").len()
        ),
        (3, 2)
    );
    let replays: Vec<_> = profile
        .all("range", "replay")
        .iter()
        .map(|replay| replay.fields["replay"].clone())
        .collect();
    assert_eq!(replays, [0, 1, 2]);
}

#[test]
#[ignore = "needs Nsight Systems"]
fn nsight_shows_each_layer_of_the_examples_model_inside_its_parent() {
    let profile = nsight::profile(
        &Program::new(example("cuda_stream")).with_cuda_double(),
        &[],
    );
    let [layers, mlps] = ["layer", "mlp"].map(|name| profile.all("range", name));
    assert_eq!((layers.len(), mlps.len()), (12, 12));
    for (layer, mlp) in layers.into_iter().zip(mlps) {
        assert!(
            layer.start <= mlp.start && mlp.end <= layer.end,
            "{mlp:?} in {layer:?}"
        );
    }
}
