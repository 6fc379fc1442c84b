"""What layers compute, as functions without state: every operator that is declared with the `functional` form."""

from rushlight.declare.published.functional import *  # noqa: F403
from rushlight.nn._multi_head import multi_head_attention_forward as multi_head_attention_forward
from rushlight.nn._with_indices import *  # noqa: F403
