"""The explorer as one HTML file, which needs no kernel and no network."""

from __future__ import annotations

import html
import json
from typing import Any

from nbcompiler_widgets.bundle import script, stylesheet


def page(title: str, state: dict[str, Any], summary: str) -> str:
    inert = json.dumps(state).replace("<", "\\u003c")
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{html.escape(title)} · nbcompiler</title>
<link rel="icon" href="data:,">
<style>{stylesheet()}</style>
</head>
<body class="nbx-page">
<noscript>{summary}</noscript>
<script type="application/json" id="state">{inert}</script>
<script type="module">{script("page")}</script>
</body>
</html>
"""
