"""Downloads a model from Hugging Face, and writes it as llama.cpp or whisper.cpp reads it.

Their own converters need PyTorch, and are not in their packages.

usage: convert_media.py embedding|whisper REPOSITORY FOLDER
"""

import base64
import json
import struct
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors.numpy import load_file


def write_embedding(source: Path, target: Path) -> None:
    """Writes a BERT with mean pooling and a unigram tokenizer, at 8 bits."""
    config = json.loads((source / "config.json").read_bytes())
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    tokens: list[str] = [token for token, _ in tokenizer["model"]["vocab"]]
    special: set[str] = {token["content"] for token in tokenizer["added_tokens"]}

    out = gguf.GGUFWriter(target / "model.gguf", "bert")
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    out.add_layer_norm_eps(config["layer_norm_eps"])
    out.add_token_type_count(config["type_vocab_size"])
    out.add_causal_attention(False)
    out.add_pooling_type(gguf.PoolingType.MEAN)

    out.add_tokenizer_model("t5")
    out.add_token_list(tokens)
    out.add_token_scores([score for _, score in tokenizer["model"]["vocab"]])
    out.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    out.add_precompiled_charsmap(base64.b64decode(tokenizer["normalizer"]["precompiled_charsmap"]))
    out.add_add_space_prefix(True)
    out.add_remove_extra_whitespaces(True)
    out.add_bos_token_id(tokens.index("<s>"))
    out.add_eos_token_id(tokens.index("</s>"))
    out.add_unk_token_id(tokens.index("<unk>"))
    out.add_pad_token_id(tokens.index("<pad>"))
    out.add_add_bos_token(True)
    out.add_add_eos_token(True)

    names = gguf.TensorNameMap(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    for name, weights in load_file(source / "model.safetensors").items():
        if name.startswith("pooler.") or name.endswith("position_ids"):
            continue
        renamed = names.get_name(name, try_suffixes=(".weight", ".bias"))
        assert renamed, name
        if renamed == "token_embd.weight":
            out.add_tensor(renamed, weights[: len(tokens)].astype(np.float16))
        elif renamed.startswith("blk.") and weights.ndim == 2:
            kind = gguf.GGMLQuantizationType.Q8_0
            out.add_tensor(renamed, gguf.quantize(weights, kind), raw_dtype=kind)
        else:
            out.add_tensor(renamed, weights)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


# From the names in Transformers to OpenAI's, in this order.
WHISPER_NAMES = {
    "model.": "",
    "layers": "blocks",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
}


def integers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


def write_whisper(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_bytes())
    filters: NDArray[np.float32] = np.array(json.loads((source / "preprocessor_config.json").read_bytes())["mel_filters"], np.float32)
    vocabulary: dict[str, int] = json.loads((source / "vocab.json").read_bytes())
    # GPT-2's vocabulary spells each byte as a visible character.
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    byte_of = {chr(b): b for b in visible} | {chr(256 + i): b for i, b in enumerate(b for b in range(256) if b not in visible)}
    sizes = ["vocab_size", "max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers",
             "max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers", "num_mel_bins"]

    with open(target / "model.bin", "wb") as out:
        out.write(b"lmgg" + integers(*(config[size] for size in sizes), 1))  # 1 is for half precision
        out.write(integers(*filters.shape) + filters.tobytes() + integers(len(vocabulary)))
        for token in sorted(vocabulary, key=vocabulary.__getitem__):
            out.write(integers(len(token)) + bytes(byte_of[character] for character in token))
        for name, weights in load_file(source / "model.safetensors").items():
            for old, new in WHISPER_NAMES.items():
                name = name.replace(old, new)
            half = weights.ndim > 1 and "positional" not in name
            if "conv" in name and weights.ndim == 1:
                weights = weights[:, None]
            out.write(integers(weights.ndim, len(name), half, *reversed(weights.shape)) + name.encode())
            out.write(weights.astype(np.float16 if half else np.float32).tobytes())


if __name__ == "__main__":
    kind, repository, folder = sys.argv[1:]
    downloaded = snapshot_download(repository, allow_patterns=["*.json", "model.safetensors"], local_dir=Path(folder, "source"))
    {"embedding": write_embedding, "whisper": write_whisper}[kind](Path(downloaded), Path(folder))
