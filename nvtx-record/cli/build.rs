//! Builds the recorder's library, so that it can travel inside the command.
//!
//! `cargo install` installs only programs, and stable Cargo gives a package no way to depend on
//! another's `cdylib` file. So this runs Cargo again, in a folder of its own.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"));
    let (target, folder) = (
        variable("TARGET"),
        PathBuf::from(variable("OUT_DIR")).join("inject"),
    );
    for source in [
        "../inject",
        "../src",
        "../../nvtx-tool",
        "../../nvtx-sys",
        "../../Cargo.lock",
    ] {
        println!("cargo::rerun-if-changed={source}");
    }

    let mut cargo = Command::new(variable("CARGO"));
    cargo.args([
        "build",
        "--quiet",
        "--locked",
        "--profile",
        "recorder",
        "--manifest-path",
        "../inject/Cargo.toml",
    ]);
    cargo
        .args(["--target", &target, "--target-dir"])
        .arg(&folder);
    // The outer build holds the lock on its own folder, and may be Clippy's.
    cargo
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    // Cargo does not pass `-Zbuild-std` on to build scripts. It is needed where the target has no
    // std, and under ThreadSanitizer, which cannot use the one that it has.
    let libraries = Command::new(variable("RUSTC"))
        .args(["--print", "target-libdir", "--target", &target])
        .output();
    let lacks_std = libraries.is_ok_and(|output| {
        !PathBuf::from(String::from_utf8_lossy(&output.stdout).trim()).exists()
    });
    if lacks_std || env::var("CARGO_CFG_SANITIZE").is_ok_and(|sanitizer| sanitizer == "thread") {
        cargo.arg("-Zbuild-std");
    }
    assert!(
        cargo.status().expect("Cargo runs").success(),
        "the recorder's library did not build"
    );

    let name = match variable("CARGO_CFG_TARGET_OS").as_str() {
        "windows" => "nvtx_record_inject.dll",
        "macos" => "libnvtx_record_inject.dylib",
        _ => "libnvtx_record_inject.so",
    };
    println!("cargo::rustc-env=RECORDER_NAME={name}");
    println!(
        "cargo::rustc-env=RECORDER_PATH={}",
        folder.join(target).join("recorder").join(name).display()
    );
}
