"""Small programs that use PyTorch through other libraries, on tiny models with seeded weights. They download nothing.

Prints each one's result as JSON. `expected.json` is what PyTorch prints; after changing a program or a pinned version:

    python tests/clients/programs.py > tests/clients/expected.json
"""

import contextlib
import json
import sys
import tempfile
import traceback
from pathlib import Path

import accelerate
import einops
import numpy as np
import peft
import safetensors.torch
import tokenizers
import torch
import transformers as hf

TOKENS = torch.arange(3, 19).view(2, 8)
SIZES = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT = {"vocab_size": 32, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


def llama(**options):
    config = hf.LlamaConfig(**SIZES, **TEXT, num_key_value_heads=1, initializer_range=0.5, **options)
    return hf.LlamaForCausalLM(config).eval()


def loss(model):
    return model(input_ids=TOKENS, labels=TOKENS).loss


def loss_and_gradient(model, **inputs):
    value = model.train()(**inputs).loss
    value.backward()
    return [value.item(), torch.nn.utils.clip_grad_norm_(model.parameters(), 1).item()]


@program
def generation(folder):
    model, mask = llama(), (TOKENS > 4).long()
    strategies = [
        {},
        {"cache_implementation": "static"},
        {"num_beams": 3, "no_repeat_ngram_size": 2},
        {"do_sample": True, "top_k": 10, "top_p": 0.9, "eta_cutoff": 0.01},
    ]
    return [model.generate(TOKENS, attention_mask=mask, max_new_tokens=5, **how)[:, 8:].tolist() for how in strategies]


@program
def chat_pipeline(folder):
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{n}": n for n in range(32)}, "w0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=words, chat_template="w1 {{ messages[0].content }}")
    tokenizer.save_pretrained(folder)
    llama().save_pretrained(folder)
    chat = hf.pipeline("text-generation", str(folder))
    return chat([{"role": "user", "content": "w7 w9"}], max_new_tokens=4, do_sample=False)


@program
def saving(folder):
    model = llama(tie_word_embeddings=True)
    model.save_pretrained(folder / "shards", max_shard_size="8KB")
    model.config.save_pretrained(folder / "pickle")
    torch.save(model.state_dict(), folder / "pickle" / "pytorch_model.bin")
    loaded = [hf.AutoModelForCausalLM.from_pretrained(folder / name) for name in ("shards", "pickle")]
    return [[loss(each).item(), each.lm_head.weight is each.model.embed_tokens.weight] for each in loaded]


@program
def mapped_weights(folder):
    llama().save_pretrained(folder)
    model = hf.AutoModelForCausalLM.from_pretrained(folder)
    lines = [line for line in Path("/proc/self/maps").read_text().splitlines() if str(folder) in line]
    mappings = [range(*(int(end, 16) for end in line.split()[0].split("-"))) for line in lines]
    return all(any(weight.data_ptr() in mapping for mapping in mappings) for weight in model.parameters())


@program
def new_tokens(folder):
    return llama().resize_token_embeddings(34).weight[-1, :4].tolist()


@program
def trainer(folder):
    rows = [{"input_ids": row, "labels": row} for row in torch.randint(3, 32, (12, 8))]
    arguments = hf.TrainingArguments(
        folder,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        gradient_checkpointing=True,
        learning_rate=0.01,
        max_steps=3,
        save_steps=2,
        use_cpu=True,
    )
    trainer = hf.Trainer(llama(), arguments, train_dataset=rows)
    results = [trainer.train().training_loss, trainer.evaluate(rows)["eval_loss"]]
    trainer.train(str(folder / "checkpoint-2"))
    return [*results, trainer.evaluate(rows)["eval_loss"]]


@program
def lora(folder):
    llama().save_pretrained(folder / "base")
    model = peft.get_peft_model(hf.AutoModelForCausalLM.from_pretrained(folder / "base"), peft.LoraConfig(r=2))
    before = loss(model)
    before.backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    model.save_pretrained(folder / "adapter")
    fresh = hf.AutoModelForCausalLM.from_pretrained(folder / "base")
    return [before.item(), loss(peft.PeftModel.from_pretrained(fresh, folder / "adapter").merge_and_unload()).item()]


@program
def offloading(folder):
    safetensors.torch.save_model(llama(), folder / "model.safetensors")
    with accelerate.init_empty_weights():
        empty = llama()
    places = {"model": "cpu", "lm_head": "disk"}
    model = accelerate.load_checkpoint_and_dispatch(empty, str(folder), places, offload_folder=folder / "offloaded")
    return [loss(model).item(), model.lm_head.weight.is_meta]


@program
def mixture_of_experts(folder):
    config = hf.MixtralConfig(**SIZES, **TEXT, num_key_value_heads=1, num_local_experts=3)
    return loss_and_gradient(hf.MixtralForCausalLM(config), input_ids=TOKENS, labels=TOKENS)


@program
def bert(folder):
    model = hf.BertForMaskedLM(hf.BertConfig(**SIZES, vocab_size=32))
    return loss_and_gradient(model, input_ids=TOKENS, attention_mask=TOKENS < 17, labels=TOKENS)


@program
def t5(folder):
    config = hf.T5Config(**TEXT, d_model=16, d_kv=4, d_ff=24, num_layers=1, num_heads=2, decoder_start_token_id=0)
    return loss_and_gradient(hf.T5ForConditionalGeneration(config), input_ids=TOKENS, labels=TOKENS)


@program
def vision_transformer(folder):
    model = hf.ViTForImageClassification(hf.ViTConfig(**SIZES, image_size=8, patch_size=4))
    images = torch.randn(2, 3, 12, 12)
    return loss_and_gradient(model, pixel_values=images, labels=torch.arange(2), interpolate_pos_encoding=True)


@program
def whisper(folder):
    sound = np.sin(np.arange(16000) ** 2 / 1e5) + np.cos(np.arange(16000)) / 10
    features = hf.WhisperFeatureExtractor(8, chunk_length=1)([sound, -sound / 2], sampling_rate=16000)
    parts = {"layers": 1, "attention_heads": 2, "ffn_dim": 24}
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in parts.items()}
    config = hf.WhisperConfig(
        **sizes, **TEXT, d_model=16, num_mel_bins=8, max_source_positions=50, decoder_start_token_id=1
    )
    spectrogram = torch.tensor(np.array(features.input_features))
    model = hf.WhisperForConditionalGeneration(config)
    return [spectrogram.mean().item(), *loss_and_gradient(model, input_features=spectrogram, labels=TOKENS)]


@program
def rearranging(folder):
    patches = einops.rearrange(torch.randn(2, 4, 4), "b (h p) (w q) -> b (h w) (p q)", p=2, q=2)
    return einops.reduce(patches, "b n d -> n", "max").tolist()


def run(function):
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        try:
            return function(Path(folder))
        except Exception:
            return traceback.format_exc()


if __name__ == "__main__":
    lines = [f'  "{function.__name__}": {json.dumps(run(function))}' for function in PROGRAMS]
    print("{", ",\n".join(lines), "}", sep="\n")
