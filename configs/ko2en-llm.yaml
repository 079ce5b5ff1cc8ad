# Korean to English with a Llama-family decoder, for one GPU. A Qwen2 or Qwen3 model works in its place.
model:
  encoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
  decoder: HuggingFaceTB/SmolLM2-135M-Instruct
  # lora: 16  # for a decoder of a billion weights or more
data:
  source_lang: ko
  target_lang: en
  train: starter  # a small model-written corpus that ships with the package
train:
  output_dir: runs/ko2en-llm
generate:
  num_beams: 4
wandb:
  project: graftmt
