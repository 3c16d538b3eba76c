//! A load generator for the service. It sends only to 127.0.0.1, and stops by itself.

use anyhow::{Result, ensure};
use clap::Parser;
use serde_json::{Value, json};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

const TEXTS: [&str; 4] = [
    "A profiler shows where the time goes, but only for the parts that the program has named.",
    "The café on the corner opens at seven, and the queue reaches the street by half past.",
    "Requests wait in a queue until the model's thread is free to take the next batch.",
    "Rivers that drain the northern hills flood each spring, when the snow begins to melt.",
];

/// Sends requests until either limit is reached, and prints their times as JSON.
#[derive(Parser)]
struct Arguments {
    /// The service's port
    #[arg(long, default_value_t = 3000)]
    port: u16,
    /// The most requests to send
    #[arg(long, default_value_t = 1000)]
    requests: usize,
    /// The longest time to go on for
    #[arg(long, default_value_t = 30)]
    seconds: u64,
    /// How many requests are under way at once
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..))]
    clients: u8,
    /// List the time of each request too
    #[arg(long)]
    each: bool,
}

/// Gives the time that each of this client's requests took.
fn client(arguments: &Arguments, sent: &AtomicUsize, start: Instant) -> Result<Vec<Duration>> {
    let config = ureq::Agent::config_builder()
        .proxy(None)
        .timeout_global(Some(Duration::from_secs(20)));
    let agent = config.build().new_agent();
    let url = format!("http://127.0.0.1:{}/embed", arguments.port);
    let mut times = Vec::new();
    loop {
        let number = sent.fetch_add(1, Relaxed);
        if number >= arguments.requests || start.elapsed().as_secs() >= arguments.seconds {
            return Ok(times);
        }
        let began = Instant::now();
        let request = json!({ "text": TEXTS[number % TEXTS.len()] });
        let answer: Value = agent
            .post(&url)
            .send_json(request)?
            .body_mut()
            .read_json()?;
        ensure!(answer["embedding"].is_array(), "no embedding in {answer}");
        times.push(began.elapsed());
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let (sent, start) = (AtomicUsize::new(0), Instant::now());
    let mut times = Vec::new();
    thread::scope(|scope| -> Result<()> {
        let clients: Vec<_> = (0..arguments.clients)
            .map(|_| scope.spawn(|| client(&arguments, &sent, start)))
            .collect();
        for client in clients {
            times.extend(client.join().expect("a client has panicked")?);
        }
        Ok(())
    })?;
    ensure!(!times.is_empty(), "no request was sent");

    times.sort();
    let milliseconds =
        |percent: usize| times[(times.len() - 1) * percent / 100].as_secs_f64() * 1e3;
    let mut report = json!({
        "requests": times.len(),
        "per_second": times.len() as f64 / start.elapsed().as_secs_f64(),
        "median_ms": milliseconds(50),
        "p99_ms": milliseconds(99),
        "max_ms": milliseconds(100),
    });
    if arguments.each {
        report["each_ms"] = times.iter().map(|time| time.as_secs_f64() * 1e3).collect();
    }
    println!("{report}");
    Ok(())
}
