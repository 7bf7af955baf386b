"""Saves small models with the libraries of the Python that runs this, each beside what its plain forward pass gives.

    python -m tests.saved_models FOLDER [--all]

It imports nothing of harness, so the references are independent of it.
"""

import copy
import itertools
import json
import sys
import warnings
from pathlib import Path

import peft
import sentencepiece
import tokenizers
import torch
import transformers

RUNS_5 = not transformers.__version__.startswith("4.")

CONTEXT = "The owl sleeps in the barn, and the fox runs by the river until night falls. Is a Zorblax there?"
OPTIONS = [" No, it is not.", " Yes, a Zorblax is."]
ODD_TEXTS = [CONTEXT, " Héllo  wor\nld 2027 ", "É café <extra_id_0>  ", "A\tB  12 x"]
_CORPUS = [CONTEXT.replace("Zorblax", "bird"), "No, it is not.", "Yes, a cat is. Zoo box lax"] * 4

SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.2}
WIDE = {"intermediate_size": 48, "max_position_embeddings": 128}
LLAMA = WIDE | {"num_key_value_heads": 2, "head_dim": 8}
T5 = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4, "decoder_start_token_id": 0}
FAMILIES = {"gpt2": {}, "bert": WIDE, "llama": LLAMA, "gpt_neox": WIDE, "t5": T5}
RELATIVES = {
    **dict.fromkeys(["mistral", "qwen2", "qwen3", "olmo2", "gemma", "smollm3"], LLAMA),
    **dict.fromkeys(["phi", "roberta", "xlm-roberta", "electra", "albert", "mpnet", "deberta-v2"], WIDE),
    "gpt_neo": {"attention_types": [[["global", "local"], 1]], "num_layers": 2, "window_size": 12},
    "gptj": {"rotary_dim": 4},
    "opt": {"ffn_dim": 48, "word_embed_proj_dim": 32, "init_std": 0.2},
    "distilbert": {"hidden_dim": 48},
    "mt5": T5,
}
ENCODERS = ("bert", "roberta", "xlm-roberta", "distilbert", "electra", "albert", "mpnet", "deberta-v2")
_ORIGINAL = {"original_max_position_embeddings": 16}
ROTARY = {
    "linear": {"factor": 4.0},
    "dynamic": {"factor": 4.0},
    "yarn": {"factor": 4.0, **_ORIGINAL},
    "llama3": {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, **_ORIGINAL},
    "longrope": {"factor": 2.0, "short_factor": [1.5] * 4, "long_factor": [4.0] * 4},
}
ADAPTERS = ("lora", "lora with its head", "dora")
TOKENIZERS = {
    "gpt2": "distilbert/distilgpt2",
    "llama": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "gpt_neox": "EleutherAI/pythia-70m",
    "t5": "google/flan-t5-small",
    "bert": "sentence-transformers/all-MiniLM-L6-v2",
}
_LONGROPE, _YARN = ({"rope_type": name} | ROTARY[name] for name in ("longrope", "yarn"))
SETTINGS = {
    "gpt2 scaled by layer": ("gpt2", {"scale_attn_by_inverse_layer_idx": True, "scale_attn_weights": False}),
    "llama with another base": ("llama", {"rope_theta": 50.0}),
    "neox with another base and share": ("gpt_neox", {"rotary_emb_base": 50, "rotary_pct": 0.5}),
    "t5 gated": ("t5", {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}),
    "bert with relative positions": ("bert", {"position_embedding_type": "relative_key"}),
    "llama, longrope with a length that 4 ignores": ("llama", {"rope_scaling": _LONGROPE | _ORIGINAL}),
    "llama, longrope with an outer length": ("llama", {"rope_scaling": _LONGROPE, **_ORIGINAL}),
    "llama, yarn with two lengths": ("llama", {"rope_scaling": _YARN, "original_max_position_embeddings": 128}),
    "llama with a base that 4 ignores": ("llama", {"rope_scaling": _YARN | {"rope_theta": 50.0}}),
    "t5 with a key of 5": ("t5", {} if RUNS_5 else {"scale_decoder_outputs": False}),
    "gemma3": ("gemma3_text", LLAMA | {"sliding_window": 8}),
}


def cells(everything):
    """Each cell's name, and the arguments of `save` for it."""
    found = {}
    for kind, tied, added in itertools.product(FAMILIES, (True, False), (False, True)):
        for adapter, merged in [(None, False), *itertools.product(ADAPTERS, (False, True))]:
            is_usual = adapter in (None, "lora with its head") and (tied or not added)
            if (everything or is_usual or (adapter == "lora" and added and tied)) and (
                kind != "bert" or not merged or added
            ):
                parts = [kind, "tied" if tied else "untied", added and "added tokens", merged and "merged", adapter]
                found[", ".join(filter(None, parts))] = kind, {"tie_word_embeddings": tied}, added, adapter, merged
    for kind, name in itertools.product(("llama", "gpt_neox"), ROTARY):
        scaling = {"rope_type": name} | ROTARY[name] | (_ORIGINAL if RUNS_5 and name == "longrope" else {})
        found[f"{kind}, {name}"] = (
            kind,
            {"rope_scaling": scaling, "rope_theta": 500.0}
            | ({"rotary_emb_base": 500, "rotary_pct": 1.0} if kind == "gpt_neox" else {}),
        )
    return found | SETTINGS | {kind: (kind, {}) for kind in RELATIVES}


def build_tokenizer(kind):
    """One of the sort that people train for a small model of their own."""
    built = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="[UNK]"))
    built.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=True)
    built.normalizer = tokenizers.normalizers.Lowercase()
    special = ["[PAD]", "[UNK]", "[BOS]", "[EOS]"]
    built.train_from_iterator(
        _CORPUS, tokenizers.trainers.BpeTrainer(vocab_size=70, special_tokens=special, show_progress=False)
    )
    single = "[BOS] $A [EOS]" if kind in ENCODERS else "$A [EOS]" if "t5" in kind else "[BOS] $A"
    built.post_processor = tokenizers.processors.TemplateProcessing(
        single=single, pair=f"{single} $B:1 [EOS]:1", special_tokens=[("[BOS]", 2), ("[EOS]", 3)]
    )
    named = dict(zip(["pad_token", "unk_token", "bos_token", "eos_token"], special, strict=True))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=built, **named)


def build_model(kind, settings, tokenizer):
    sizes = (FAMILIES | RELATIVES).get(kind, {}) | ({} if "t5" in kind else SMALL)
    tokens = {"vocab_size": len(tokenizer), "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    config = transformers.AutoConfig.for_model(kind, **copy.deepcopy(tokens | sizes | settings))
    head = "SequenceClassification" if kind in ENCODERS else "Seq2SeqLM" if "t5" in kind else "CausalLM"
    torch.manual_seed(0)
    return getattr(transformers, f"AutoModelFor{head}").from_config(config).eval()


@torch.no_grad()
def reference(kind, model, tokenizer):
    if kind in ENCODERS:
        pairs = (tokenizer(CONTEXT, option, return_tensors="pt") for option in OPTIONS)
        takes = ("input_ids", "token_type_ids") if model.config.to_dict().get("type_vocab_size") else ("input_ids",)
        return [model(**{name: pair[name] for name in takes if name in pair}).logits[0].tolist() for pair in pairs]
    context, sums = tokenizer(CONTEXT, return_tensors="pt").input_ids, []
    for option in OPTIONS:
        if "t5" in kind:
            labels = tokenizer(option.strip(), add_special_tokens=False, return_tensors="pt").input_ids
            logits = model(input_ids=context, labels=labels).logits[0]
        else:
            whole = tokenizer(CONTEXT + option, return_tensors="pt").input_ids
            labels = whole[:, context.shape[1] :]
            logits = model(input_ids=whole[:, :-1]).logits[0, context.shape[1] - 1 :]
        sums.append(logits.log_softmax(-1).gather(1, labels[0, :, None]).sum().item())
    return sums


def save(folder, kind, settings, added=False, adapter=None, merged=False):
    """The model goes to model/, and an adapter that is not merged to adapter/."""
    tokenizer = build_tokenizer(kind)
    model = build_model(kind, settings, tokenizer)
    if adapter:
        model.save_pretrained(folder / "model")
        tokenizer.save_pretrained(folder / "model")
        model = type(model).from_pretrained(folder / "model")
    if added:
        tokenizer.add_tokens(["Zorblax"])
        tokenizer.add_special_tokens({"pad_token": "[NEW PAD]"})
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    if adapter:
        task = "SEQ_CLS" if kind in ENCODERS else "SEQ_2_SEQ_LM" if "t5" in kind else "CAUSAL_LM"
        head = [name for name, layer in model.named_children() if layer is model.get_output_embeddings()]
        more = {"modules_to_save": head} if adapter == "lora with its head" else {"use_dora": adapter == "dora"}
        model = peft.get_peft_model(model, peft.LoraConfig(task_type=task, **more))
        for weight in model.parameters():
            if weight.requires_grad:
                weight.data += 0.1 * torch.randn_like(weight)
        model = (model.merge_and_unload() if merged else model).eval()
    target = folder / ("adapter" if adapter and not merged else "model")
    model.save_pretrained(target)
    if added or target.name == "model":
        tokenizer.save_pretrained(target)
    (folder / "expected.json").write_text(json.dumps(reference(kind, model, tokenizer)))


def save_tokenizer(folder, kind, tokenizer):
    transformers.AutoConfig.for_model(kind).save_pretrained(folder)
    if not (folder / "tokenizer_config.json").exists():
        tokenizer.save_pretrained(folder)
    pairs = [dict(tokenizer(text, "And so on.", return_attention_mask=False)) for text in ODD_TEXTS]
    expected = {
        "pairs": pairs,
        "chat": tokenizer.chat_template,
        "ends": [tokenizer.bos_token_id, tokenizer.eos_token_id],
    }
    (folder / "expected.json").write_text(json.dumps(expected))


def sentencepiece_llama(folder):
    """A folder whose only vocabulary is a SentencePiece file."""
    folder.mkdir(parents=True)
    with (folder / "tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(_CORPUS),
            model_writer=file,
            model_type="bpe",
            vocab_size=310,
            byte_fallback=True,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            minloglevel=2,
        )
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": "LlamaTokenizer", "legacy": False, "add_bos_token": True})
    )
    return transformers.AutoTokenizer.from_pretrained(folder)


TOKENIZER_CELLS = [*TOKENIZERS, "self-built", "self-built for bert", "sentencepiece", "sentencepiece, saved again"]


def save_all(root, everything):
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for name, arguments in cells(everything).items():
        save(root / name, *arguments)
    for kind, name in TOKENIZERS.items():
        save_tokenizer(root / "tokenizers" / kind, kind, transformers.AutoTokenizer.from_pretrained(name))
    save_tokenizer(root / "tokenizers" / "self-built", "gpt2", build_tokenizer("gpt2"))
    save_tokenizer(root / "tokenizers" / "self-built for bert", "bert", build_tokenizer("bert"))
    tokenizer = sentencepiece_llama(root / "tokenizers" / "sentencepiece")
    for name in ("sentencepiece", "sentencepiece, saved again"):
        save_tokenizer(root / "tokenizers" / name, "llama", tokenizer)


if __name__ == "__main__":
    save_all(Path(sys.argv[1]), "--all" in sys.argv)
