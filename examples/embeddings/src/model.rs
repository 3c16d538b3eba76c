//! all-MiniLM-L6-v2 on the CPU. The spans of its layers are candle's own.

use anyhow::{Context, Error, Result};
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::BertModel;
use std::path::Path;
use tokenizers::Tokenizer;

fn read(folder: &Path, file: &str) -> Result<Vec<u8>> {
    let path = folder.join(file);
    std::fs::read(&path)
        .with_context(|| format!("cannot read {}: run fetch-model first", path.display()))
}

pub fn load_tokenizer(folder: &Path) -> Result<Tokenizer> {
    let mut tokenizer =
        Tokenizer::from_bytes(read(folder, "tokenizer.json")?).map_err(Error::from_boxed)?;
    // A batch is padded to its own longest text.
    tokenizer.with_padding(None);
    Ok(tokenizer)
}

pub struct Model(BertModel);

impl Model {
    pub fn load(folder: &Path) -> Result<Self> {
        let config = serde_json::from_slice(&read(folder, "config.json")?)?;
        let weights = read(folder, "model.safetensors")?;
        let weights = VarBuilder::from_buffered_safetensors(weights, DType::F32, &Device::Cpu)?;
        Ok(Self(BertModel::load(weights, &config)?))
    }

    /// For each text, the mean of its tokens' vectors, scaled to length 1.
    pub fn embed(&self, texts: &[&[u32]]) -> Result<Vec<Vec<f32>>> {
        let width = texts.iter().map(|text| text.len()).max().unwrap_or(0);
        let (mut ids, mut mask) = (Vec::new(), Vec::new());
        for text in texts {
            ids.extend_from_slice(text);
            mask.resize(ids.len(), 1_f32);
            ids.resize(ids.len() + width - text.len(), 0);
            mask.resize(ids.len(), 0.0);
        }
        let ids = Tensor::from_vec(ids, (texts.len(), width), &Device::Cpu)?;
        let mask = Tensor::from_vec(mask, (texts.len(), width), &Device::Cpu)?;

        let vectors = self.0.forward(&ids, &ids.zeros_like()?, Some(&mask))?;
        let sums = vectors.broadcast_mul(&mask.unsqueeze(2)?)?.sum(1)?;
        let lengths = sums.sqr()?.sum_keepdim(1)?.sqrt()?;
        Ok(sums.broadcast_div(&lengths)?.to_vec2()?)
    }
}
