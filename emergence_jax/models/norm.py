"""Layer normalisation."""

import flax.linen as nn
from jax import Array
from jaxtyping import Float

from emergence_jax.ops.norm import layer_norm


class LayerNorm(nn.Module):
    """Flax's, in float32."""

    use_bias: bool

    @nn.compact
    def __call__(self, x: Float[Array, "*N D"]) -> Float[Array, "*N D"]:
        width = x.shape[-1]
        scale = self.param("scale", nn.initializers.ones, width)
        bias = self.param("bias", nn.initializers.zeros, width) if self.use_bias else None
        return layer_norm(x, scale, bias)
