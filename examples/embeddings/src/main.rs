//! An embedding service: axum and tower-http in front, tokenizers and candle's BERT behind.
//!
//! `POST /embed` takes `{"text": ".."}`. README.md says how to run and record it.

mod batcher;
mod faults;
mod model;
#[cfg(any(feature = "tracy", feature = "chrome"))]
mod peers;
mod routes;

use anyhow::Result;
use clap::Parser;
use faults::{Fault, Faults};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use tokio::net::TcpListener;
use tracing_subscriber::{EnvFilter, fmt, prelude::*};

/// Serves sentence embeddings on 127.0.0.1, until it is interrupted.
#[derive(Parser)]
struct Arguments {
    /// The folder that fetch-model has filled
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/model"))]
    model: PathBuf,
    /// 0 takes any free port
    #[arg(long, default_value_t = 3000)]
    port: u16,
    /// Plants a fault that makes some requests slow
    #[arg(long)]
    fault: Option<Fault>,
}

fn set_up_tracing() {
    let logs = fmt::layer().with_writer(std::io::stderr);
    let subscriber = tracing_subscriber::registry().with(logs.with_filter(EnvFilter::new("info")));
    #[cfg(feature = "nvtx")]
    let subscriber = subscriber.with(nvtx_tracing::layer());
    #[cfg(any(feature = "tracy", feature = "chrome"))]
    let subscriber = subscriber.with(peers::layer());
    subscriber.init();
    // Before the model is loaded, because candle makes its spans then.
    #[cfg(feature = "nvtx")]
    nvtx_tracing::allow_attach();
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    set_up_tracing();

    let tokenizer = model::load_tokenizer(&arguments.model)?;
    let queue = batcher::start(model::Model::load(&arguments.model)?)?;
    let router = routes::router(tokenizer, queue, Faults::plant(arguments.fault)?);

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, arguments.port)).await?;
    println!("listening on port {}", listener.local_addr()?.port());
    axum::serve(listener, router)
        .with_graceful_shutdown(async { _ = tokio::signal::ctrl_c().await })
        .await?;
    Ok(())
}
