"""Download SmolLM2 from Hugging Face and write it as one GGUF file for llama.cpp.

Usage: to_gguf.py REPOSITORY FILE

conda-forge's llama.cpp comes without its converter.
"""

import json
import sys
import tempfile
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (gives numpy the type bfloat16)
import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors import safe_open


def interleave(weights: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Reorder each head's rows: transformers rotates its two halves, and llama.cpp neighbouring rows."""
    rows, columns = weights.shape
    return weights.reshape(heads, 2, rows // heads // 2, columns).swapaxes(1, 2).reshape(rows, columns)


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    ids: dict[str, int] = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.__getitem__)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def convert(folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    add_tokenizer(writer, folder)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with safe_open(folder / "model.safetensors", "numpy") as tensors:
        for name in tensors.keys():
            weights = tensors.get_tensor(name).astype(np.float32)
            if (part := name.split(".")[-2]) in heads:
                weights = interleave(weights, heads[part])
            renamed = names.get_name(name, try_suffixes=[".weight"])
            if renamed is None:
                sys.exit(f"llama.cpp has no name for the tensor {name}")
            writer.add_tensor(renamed, weights.astype(np.float16) if weights.ndim == 2 else weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    repository, file = sys.argv[1:]
    with tempfile.TemporaryDirectory(dir=Path(file).parent) as download:
        snapshot_download(repository, local_dir=download, allow_patterns=["*.json", "merges.txt", "model.safetensors"])
        convert(Path(download), Path(file))
