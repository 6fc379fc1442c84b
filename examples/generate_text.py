"""Generates text with a published language model, which transformers downloads on first use (270 MB).

    pip install transformers jinja2
    python -m rushlight examples/generate_text.py "What is a rushlight?"

Nothing here is particular to rushlight: it is a PyTorch program.
"""

import argparse

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prompt", nargs="?", default="Explain how a candle works.")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name on the hub, or a folder")
    parser.add_argument("--tokens", type=int, default=64, help="the most that are generated")
    parser.add_argument("--seed", type=int, help="sample with this seed, instead of taking the likeliest tokens")
    options = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForCausalLM.from_pretrained(options.model)
    if tokenizer.chat_template:
        conversation = [{"role": "user", "content": options.prompt}]
        inputs = tokenizer.apply_chat_template(conversation, add_generation_prompt=True, return_tensors="pt")
    else:
        inputs = tokenizer(options.prompt, return_tensors="pt")
    if options.seed is not None:
        torch.manual_seed(options.seed)
    model.generate(
        **inputs,
        max_new_tokens=options.tokens,
        do_sample=options.seed is not None,
        repetition_penalty=1.1,
        pad_token_id=tokenizer.eos_token_id,
        streamer=TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True),
    )


if __name__ == "__main__":
    main()
