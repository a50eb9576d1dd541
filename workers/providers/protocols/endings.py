"""Why a model stopped. Gateways pass on the word of whichever vendor is behind them, so all protocols share these."""

from workers.providers.http.failures import Cause

NOT_YET = {"", "null", "none", "finish_reason_unspecified"}
WHOLE = {
    *("stop", "end_turn", "stop_sequence", "stop_word", "eos", "eos_token", "end", "normal"),
    *("complete", "completed", "finished", "finish_reason_stop"),
    *("tool_calls", "tool_call", "tool_use", "function_call"),
}
TRUNCATED = {"length", "max_tokens", "max_output_tokens", "max_length", "pause_turn", "continuation"}
WINDOW_FULL = {"model_context_window_exceeded", "model_length"}
DECLINED = (
    *("content_filter", "content_filtered", "sensitive", "refusal", "guardrail_intervened"),
    *("safety", "recitation", "blocklist", "prohibited_content", "spii", "language", "escalation", "image_safety"),
)
FAILED = {
    **dict.fromkeys(DECLINED, Cause.SAFETY),
    **dict.fromkeys(("error", "network_error"), Cause.BUSY),
    **dict.fromkeys(("malformed_function_call", "unexpected_tool_call", "too_many_tool_calls"), Cause.BAD_CALL),
    "missing_thought_signature": Cause.REJECTED,
}
