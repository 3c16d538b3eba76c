//! Builds the recorder's library, so that it can travel inside the command.
//!
//! `cargo install` installs only programs, and stable Cargo gives a package no way to depend on
//! another's `cdylib` file. So this writes a one-line package and runs Cargo again. The sources are
//! those that the outer Cargo has chosen: from a registry, from git or from a folder.

use std::path::{Path, PathBuf};
use std::process::Command;

const SOURCES: [(&str, &str); 5] = [
    ("nvtx-record-writer", nvtx_record_writer::SOURCE_FOLDER),
    ("nvtx-record-format", nvtx_record_format::SOURCE_FOLDER),
    ("nvtx-support", nvtx_support::SOURCE_FOLDER),
    ("nvtx-sys", nvtx_sys::__private::SOURCE_FOLDER),
    ("nvtx-tool", nvtx_tool::__private::SOURCE_FOLDER),
];

const MANIFEST: &str = r#"
[package]
name = "nvtx-record-inject"
edition = "2024"

[workspace]

[lib]
crate-type = ["cdylib"]
path = "lib.rs"

[profile.recorder]
inherits = "release"
codegen-units = 1
lto = true
"#;

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"))
}

fn write_package(folder: &Path) -> std::io::Result<()> {
    let (writer, path) = SOURCES[0];
    let mut manifest = format!(
        "{MANIFEST}\n[dependencies]\n{writer} = {{ path = {path:?}, features = [\"library\"] }}\n\
         [patch.crates-io]\n"
    );
    for (name, path) in &SOURCES[1..] {
        manifest += &format!("{name} = {{ path = {path:?} }}\n");
    }
    std::fs::create_dir_all(folder)?;
    std::fs::write(folder.join("Cargo.toml"), manifest)?;
    std::fs::write(
        folder.join("lib.rs"),
        "nvtx_record_writer::export_recorder!();",
    )
}

/// Cargo does not pass `-Zbuild-std` on to build scripts. It is needed where the target has no std,
/// and under ThreadSanitizer, which cannot use the one that it has.
fn needs_own_std(target: &str) -> bool {
    let libraries = Command::new(variable("RUSTC"))
        .args(["--print", "target-libdir", "--target", target])
        .output()
        .expect("rustc runs");
    !Path::new(String::from_utf8_lossy(&libraries.stdout).trim()).exists()
        || std::env::var("CARGO_CFG_SANITIZE").is_ok_and(|sanitizer| sanitizer == "thread")
}

fn main() {
    // A change to any of the sources rebuilds this script, which then runs again.
    println!("cargo::rerun-if-changed=build.rs");
    let target = variable("TARGET");
    let folder = PathBuf::from(variable("OUT_DIR")).join("inject");
    write_package(&folder).expect("OUT_DIR can be written");

    // The outer build has fetched all that is needed. It holds the lock on its own folder, and may
    // be Clippy's.
    let mut cargo = Command::new(variable("CARGO"));
    cargo
        .args([
            "build",
            "--quiet",
            "--offline",
            "--profile=recorder",
            "--target",
            &target,
        ])
        .arg("--manifest-path")
        .arg(folder.join("Cargo.toml"))
        .env("CARGO_TARGET_DIR", &folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    if needs_own_std(&target) {
        cargo.arg("-Zbuild-std");
    }
    let status = cargo.status().expect("Cargo runs");
    assert!(status.success(), "the recorder's library did not build");

    let name = match variable("CARGO_CFG_TARGET_OS").as_str() {
        "windows" => "nvtx_record_inject.dll",
        "macos" => "libnvtx_record_inject.dylib",
        _ => "libnvtx_record_inject.so",
    };
    let library = folder.join(target).join("recorder").join(name);
    println!("cargo::rustc-env=RECORDER_NAME={name}");
    println!("cargo::rustc-env=RECORDER_PATH={}", library.display());
}
