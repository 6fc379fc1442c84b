"""Finds the sentence nearest in meaning to a question, with a published model that transformers downloads (90 MB).

pip install transformers
python -m rushlight examples/search_sentences.py "what did people burn for light?"
"""

import argparse

import torch
import torch.nn.functional as F
from transformers import AutoModel, AutoTokenizer

SENTENCES = [
    "A rush dipped in fat was the poor household's candle.",
    "Swifts sleep on the wing, and may not land for ten months.",
    "The ferry does not sail when the wind is above force seven.",
    "Compound interest doubles a sum in about seventy-two years divided by the rate.",
    "Cast iron rusts unless it is dried and oiled after washing.",
    "A binary search halves the remaining range at every step.",
]


@torch.no_grad()
def embed(texts, tokenizer, model):
    """A unit vector for each text: the direction of the sum of its tokens' vectors."""
    batch = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
    tokens = model(**batch).last_hidden_state
    return F.normalize((tokens * batch["attention_mask"].unsqueeze(-1)).sum(1), dim=-1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("questions", nargs="*", default=["how do I care for a frying pan?", "birds that never rest"])
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2", help="a hub name, or a folder")
    options = parser.parse_args()

    tokenizer, model = AutoTokenizer.from_pretrained(options.model), AutoModel.from_pretrained(options.model)
    similarity = embed(options.questions, tokenizer, model) @ embed(SENTENCES, tokenizer, model).T
    for question, score, best in zip(options.questions, *similarity.max(1), strict=True):
        print(f"{question}\n  {score:.2f}  {SENTENCES[best]}")


if __name__ == "__main__":
    main()
