"""Granite 4 models with only attention layers, which llama.cpp runs as plain Granite, not as hybrids."""

from collections.abc import Iterator

import numpy as np
from gguf import GGUFWriter

from dragoman.providers.engine.convert.checkpoint import Checkpoint, Tensor, require

_UNCHANGED = {
    "attn_norm": "input_layernorm",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_down": "shared_mlp.output_linear",
}


def describe(checkpoint: Checkpoint, writer: GGUFWriter) -> None:
    config = checkpoint.config
    require(set(config["layer_types"]) == {"attention"}, "Mamba layers")
    require(not config.get("num_local_experts"), "a mixture of experts")
    require(not config.get("attention_bias"), "attention biases")
    require(config["position_embedding_type"] == "rope", "other than rotary positions")
    require(not config.get("rope_scaling"), "scaled rotary positions")

    writer.add_context_length(config["max_position_embeddings"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["shared_intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])
    _describe_tokenizer(checkpoint, writer)


def _describe_tokenizer(checkpoint: Checkpoint, writer: GGUFWriter) -> None:
    tokens, kinds = checkpoint.vocabulary()
    merges = checkpoint.tokenizer["model"]["merges"]
    settings = checkpoint.json("tokenizer_config.json")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")  # llama.cpp's name for the pattern that Granite splits text by.
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(checkpoint.config["bos_token_id"])
    writer.add_eos_token_id(checkpoint.config["eos_token_id"])
    writer.add_pad_token_id(checkpoint.config["pad_token_id"])
    writer.add_add_bos_token(settings.get("add_bos_token", False))
    if template := checkpoint.text("chat_template.jinja") or settings.get("chat_template"):
        writer.add_chat_template(template)


def tensors(checkpoint: Checkpoint) -> Iterator[tuple[str, Tensor]]:
    config = checkpoint.config
    yield "token_embd.weight", checkpoint.tensor("model.embed_tokens.weight")
    yield "output_norm.weight", checkpoint.tensor("model.norm.weight")
    if not config["tie_word_embeddings"]:
        yield "output.weight", checkpoint.tensor("lm_head.weight")
    for layer in range(config["num_hidden_layers"]):
        for name, tensor in _layer(checkpoint, layer).items():
            yield f"blk.{layer}.{name}.weight", tensor


def _layer(checkpoint: Checkpoint, layer: int) -> dict[str, Tensor]:
    def weight(name: str) -> Tensor:
        return checkpoint.tensor(f"model.layers.{layer}.{name}.weight")

    gate, up = np.split(weight("shared_mlp.input_linear"), 2)
    return {
        **{ours: weight(theirs) for ours, theirs in _UNCHANGED.items()},
        "attn_q": _interleave(weight("self_attn.q_proj"), checkpoint.config["num_attention_heads"]),
        "attn_k": _interleave(weight("self_attn.k_proj"), checkpoint.config["num_key_value_heads"]),
        "ffn_gate": gate,
        "ffn_up": up,
    }


def _interleave(projection: Tensor, heads: int) -> Tensor:
    """Transformers rotates a head's first half against its second; llama.cpp rotates neighbouring rows."""
    halves = projection.reshape(heads, 2, -1, projection.shape[1])
    return halves.transpose(0, 2, 1, 3).reshape(projection.shape)
