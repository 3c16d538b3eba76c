//! Blurs generated images on a pipeline of threads.
//!
//! Under a profiler it feeds that. Otherwise it records itself to `pipeline.pftrace`.

use nvtx::{Category, Color, Domain};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use tracing_subscriber::prelude::*;

static IO: Domain = Domain::new("io");
static DECODE: Category = Category::new(1, "decode");

const SIDE: usize = 256;
const FRAMES: u32 = 24;

struct Frame {
    number: u32,
    pixels: Vec<u8>,
    /// Opens on the loader's thread and closes on the main one.
    _in_flight: nvtx::RangeGuard,
}

fn load(workers: &[SyncSender<Frame>]) {
    nvtx::name_thread!("loader");
    for (number, worker) in (0..FRAMES).zip(workers.iter().cycle()) {
        let _in_flight = nvtx::range!(payload: number, "frame");
        let pixels = {
            nvtx::scope!(
                domain: IO, category: DECODE, color: Color::TEAL, payload: SIDE * SIDE, "read"
            );
            (0..SIDE * SIDE)
                .map(|at| ((at % SIDE) ^ (at / SIDE) ^ number as usize) as u8)
                .collect()
        };
        worker
            .send(Frame {
                number,
                pixels,
                _in_flight,
            })
            .expect("the worker is running");
    }
}

fn work(index: usize, frames: Receiver<Frame>, done: &SyncSender<Frame>) {
    nvtx::name_thread!("worker {index}");
    for mut frame in frames {
        tracing::info_span!("process", frame = frame.number).in_scope(|| {
            for _pass in 0..2 {
                nvtx::scope!(color: Color::GREEN, "kernel");
                frame.pixels = blur_and_transpose(&frame.pixels);
            }
        });
        done.send(frame).expect("the main thread is running");
    }
}

/// Blurs each row. Two passes blur both ways and turn the image back.
fn blur_and_transpose(pixels: &[u8]) -> Vec<u8> {
    let blurred = |at: usize| {
        let (row, column) = (&pixels[at % SIDE * SIDE..][..SIDE], at / SIDE);
        let window = &row[column.saturating_sub(4)..SIDE.min(column + 5)];
        (window
            .iter()
            .map(|&pixel| usize::from(pixel))
            .sum::<usize>()
            / window.len()) as u8
    };
    (0..SIDE * SIDE).map(blurred).collect()
}

fn run() -> u64 {
    nvtx::name_thread!("main");
    nvtx::scope!("pipeline");
    let (done, results) = sync_channel(2);
    let start_worker = |index| {
        let ((sender, frames), done) = (sync_channel(2), done.clone());
        (sender, thread::spawn(move || work(index, frames, &done)))
    };
    let (workers, mut threads): (Vec<_>, Vec<_>) = (0..2).map(start_worker).unzip();
    drop(done);
    threads.push(thread::spawn(move || load(&workers)));

    let sum = |frame: Frame| {
        nvtx::scope!(domain: IO, "write");
        frame
            .pixels
            .iter()
            .map(|&pixel| u64::from(pixel))
            .sum::<u64>()
    };
    let checksum = results.into_iter().map(sum).sum();
    for thread in threads {
        thread.join().expect("no thread panics");
    }
    tracing::info!(checksum, "finished");
    checksum
}

fn main() -> Result<(), nvtx_record::Error> {
    let recording = nvtx_record::start("pipeline.pftrace");
    tracing_subscriber::registry()
        .with(nvtx_tracing::layer())
        .init();

    println!("Blurred {FRAMES} frames, checksum {}.", run());

    match recording {
        Ok(recording) => {
            println!(
                "{}\nWrote pipeline.pftrace: open it at https://ui.perfetto.dev",
                recording.finish()?
            )
        }
        Err(nvtx_record::Error::Unavailable(status)) => println!("{status}"),
        Err(error) => eprintln!("{error}"),
    }
    Ok(())
}
