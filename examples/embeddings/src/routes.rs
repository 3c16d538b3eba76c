//! The HTTP side of the service.

use crate::batcher::Queue;
use crate::faults::Faults;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use cpu_time::{ProcessTime, ThreadTime};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tokenizers::Tokenizer;
use tower_http::trace::TraceLayer;
use tracing::{Span, field, info, instrument};

struct Service {
    tokenizer: Tokenizer,
    queue: Queue,
    faults: Faults,
    requests: AtomicU64,
    tokenize_cpu_ns: AtomicU64,
}

#[derive(Deserialize)]
struct Request {
    text: String,
}

#[derive(Serialize)]
struct Response {
    embedding: Vec<f32>,
}

#[derive(Serialize)]
struct Stats {
    requests: u64,
    cpu_ns: u64,
    tokenize_cpu_ns: u64,
}

pub fn router(tokenizer: Tokenizer, queue: Queue, faults: Faults) -> Router {
    let service = Service {
        tokenizer,
        queue,
        faults,
        requests: AtomicU64::new(0),
        tokenize_cpu_ns: AtomicU64::new(0),
    };
    Router::new()
        .route("/embed", post(embed))
        .route("/health", get(async || "ok"))
        .route("/stats", get(stats))
        .layer(TraceLayer::new_for_http())
        .with_state(Arc::new(service))
}

#[instrument(skip_all, fields(id = field::Empty))]
async fn embed(
    State(service): State<Arc<Service>>,
    Json(request): Json<Request>,
) -> Result<Json<Response>, (StatusCode, String)> {
    let failed = |error: String| (StatusCode::INTERNAL_SERVER_ERROR, error);
    let id = service.requests.fetch_add(1, Relaxed);
    Span::current().record("id", id);

    if let Err(error) = service.faults.on_request(id, &request.text) {
        return Err(failed(error.to_string()));
    }
    let tokens = tokenize(&service, &request.text).map_err(|error| failed(error.to_string()))?;
    let count = tokens.len();
    let embedding = service.queue.wait_batch(tokens).await.map_err(failed)?;
    info!(tokens = count, "embedded");
    Ok(Json(Response { embedding }))
}

#[instrument(level = "debug", skip_all, fields(bytes = text.len()))]
fn tokenize(service: &Service, text: &str) -> tokenizers::Result<Vec<u32>> {
    let start = ThreadTime::now();
    let encoding = service.tokenizer.encode(text, true)?;
    let spent = start.elapsed().as_nanos() as u64;
    service.tokenize_cpu_ns.fetch_add(spent, Relaxed);
    Ok(encoding.get_ids().to_vec())
}

async fn stats(State(service): State<Arc<Service>>) -> Json<Stats> {
    Json(Stats {
        requests: service.requests.load(Relaxed),
        cpu_ns: ProcessTime::now().as_duration().as_nanos() as u64,
        tokenize_cpu_ns: service.tokenize_cpu_ns.load(Relaxed),
    })
}
