"""A small decoder with a cache of keys and values, in the form that optimum exports."""

import numpy as np

from tests.small_models import normal, parse

_TOTAL = "past_sequence_length + sequence_length"


def llama(layers=2, width=64, heads=4, kv_heads=2, vocabulary=96):
    size, seeds = width // heads, iter(range(1000))
    cache = f"float[batch_size, {kv_heads}, past_sequence_length, {size}]"
    longer = f'float[batch_size, {kv_heads}, "{_TOTAL}", {size}]'
    pairs = [f"{layer}.{part}" for layer in range(layers) for part in ("key", "value")]
    numbers = {"zero": 0, "one": 1, "two": 2}
    lists = {
        "first": [0],
        "second": [1],
        "last": [-1],
        "middle": [size // 2],
        "end": [2**62],
        "third": [2],
        "fourth": [3],
        "by_query": [0, 1, 3],
        "by_key": [1, 2],
        "heads": [0, 0, -1, size],
        "merged": [0, 0, -1],
        "groups": [kv_heads, heads // kv_heads],
        "all_heads": [heads],
        "size": [size],
    }
    weights = {name: np.array(value) for name, value in (numbers | lists).items()}
    weights |= {
        # Large embeddings would outweigh the layers, and each token would predict itself.
        "table": normal(vocabulary, width, seed=next(seeds)) / 8,
        "rates": (1000.0 ** -(np.arange(0, size, 2) / size)).astype("float32"),
        "square": np.float32(2),
        "epsilon": np.float32(1e-5),
        "scale": np.float32(size**-0.5),
        "open": np.float32(0),
        "closed": np.finfo("float32").min,
    }

    def product(y, x, rows, columns):
        weights[f"{y}_w"] = normal(rows, columns, seed=next(seeds)) / np.float32(rows**0.5)
        return f"{y} = MatMul ({x}, {y}_w)"

    def norm(y, x):
        weights[f"{y}_w"] = 1 + normal(width, seed=next(seeds)) / 8
        return f"""{y}_1 = Pow ({x}, square)
            {y}_2 = ReduceMean <axes = [-1]> ({y}_1)
            {y}_3 = Add ({y}_2, epsilon)
            {y}_4 = Sqrt ({y}_3)
            {y}_5 = Div ({x}, {y}_4)
            {y} = Mul ({y}_5, {y}_w)"""

    def by_head(y, x, count):
        return f"""{product(f"{y}_1", x, width, count * size)}
            {y}_2 = Reshape ({y}_1, heads)
            {y} = Transpose <perm = [0, 2, 1, 3]> ({y}_2)"""

    def turned(y, x):
        return f"""{y}_1 = Slice ({x}, first, middle, fourth)
            {y}_2 = Slice ({x}, middle, end, fourth)
            {y}_3 = Neg ({y}_2)
            {y}_4 = Concat <axis = -1> ({y}_3, {y}_1)
            {y}_5 = Mul ({x}, cos)
            {y}_6 = Mul ({y}_4, sin)
            {y} = Add ({y}_5, {y}_6)"""

    def cached(y, x, pair):
        return f""""present.{pair}" = Concat <axis = -2> ("past_key_values.{pair}", {x})
            {y}_1 = Unsqueeze ("present.{pair}", third)
            {y}_2 = Expand ({y}_1, grouped)
            {y} = Reshape ({y}_2, repeated)"""

    def layer(n):
        return f"""{norm(f"a{n}", f"x{n}")}
            {by_head(f"q{n}", f"a{n}", heads)}
            {by_head(f"k{n}", f"a{n}", kv_heads)}
            {by_head(f"v{n}", f"a{n}", kv_heads)}
            {turned(f"qr{n}", f"q{n}")}
            {turned(f"kr{n}", f"k{n}")}
            {cached(f"keys{n}", f"kr{n}", f"{n}.key")}
            {cached(f"values{n}", f"v{n}", f"{n}.value")}
            t{n} = Transpose <perm = [0, 1, 3, 2]> (keys{n})
            [scores{n}] s{n} = MatMul (qr{n}, t{n})
            u{n} = Mul (s{n}, scale)
            m{n} = Add (u{n}, mask)
            p{n} = Softmax <axis = -1> (m{n})
            o{n} = MatMul (p{n}, values{n})
            ot{n} = Transpose <perm = [0, 2, 1, 3]> (o{n})
            om{n} = Reshape (ot{n}, merged)
            {product(f"r{n}", f"om{n}", width, width)}
            h{n} = Add (x{n}, r{n})
            {norm(f"b{n}", f"h{n}")}
            {product(f"up{n}", f"b{n}", width, 2 * width)}
            {product(f"gate{n}", f"b{n}", width, 2 * width)}
            sg{n} = Sigmoid (gate{n})
            si{n} = Mul (gate{n}, sg{n})
            gu{n} = Mul (si{n}, up{n})
            {product(f"down{n}", f"gu{n}", 2 * width, width)}
            x{n + 1} = Add (h{n}, down{n})"""

    body = "\n".join(map(layer, range(layers)))
    graph = f"""llama (
        int64[batch_size, sequence_length] input_ids,
        int64[batch_size, "{_TOTAL}"] attention_mask,
        int64[batch_size, sequence_length] position_ids,
        {", ".join(f'{cache} "past_key_values.{pair}"' for pair in pairs)}
    ) => (
        float[batch_size, sequence_length, {vocabulary}] logits,
        {", ".join(f'{longer} "present.{pair}"' for pair in pairs)}
    ) {{
        x0 = Gather (table, input_ids)
        ids_shape = Shape (input_ids)
        past_shape = Shape ("past_key_values.0.key")
        batch = Gather (ids_shape, first)
        count = Gather (ids_shape, one)
        past = Gather (past_shape, two)
        total = Add (past, count)
        totals = Unsqueeze (total, first)
        grouped = Concat <axis = 0> (batch, groups, totals, size)
        repeated = Concat <axis = 0> (batch, all_heads, totals, size)
        query_places = Range (past, total, one)
        key_places = Range (zero, total, one)
        queries = Unsqueeze (query_places, by_query)
        is_earlier = LessOrEqual (key_places, queries)
        is_token = Cast <to = 9> (attention_mask)
        is_key = Unsqueeze (is_token, by_key)
        is_seen = And (is_earlier, is_key)
        mask = Where (is_seen, open, closed)
        places = Cast <to = 1> (position_ids)
        column = Unsqueeze (places, last)
        half = Mul (column, rates)
        both = Concat <axis = -1> (half, half)
        angles = Unsqueeze (both, second)
        cos = Cos (angles)
        sin = Sin (angles)
        {body}
        {norm("final", f"x{layers}")}
        untied = Transpose (table)
        [head] logits = MatMul (final, untied)
    }}"""
    return parse(graph, **{name: np.asarray(value) for name, value in weights.items()})


def step_inputs(model, batch, count, past, seed=0):
    """Random ones, with a mask that hides the first tokens of later rows."""
    random, total = np.random.default_rng(seed), past + count
    mask = np.arange(total) >= np.minimum(np.arange(batch), past)[:, None]
    inputs = {
        "input_ids": random.integers(0, 90, (batch, count)),
        "attention_mask": mask.astype("int64"),
        "position_ids": np.arange(past, total) + np.zeros((batch, 1), "int64"),
    }
    for value in model.graph.input[3:]:
        _, heads, _, size = (dim.dim_value for dim in value.type.tensor_type.shape.dim)
        inputs[value.name] = random.standard_normal((batch, heads, past, size), "float32")
    return inputs


def next_inputs(inputs, outputs):
    """For the step after, with the likeliest tokens."""
    mask = inputs["attention_mask"]
    return {
        "input_ids": outputs["logits"][:, -1:].argmax(-1),
        "attention_mask": np.pad(mask, [(0, 0), (0, 1)], constant_values=1),
        "position_ids": inputs["position_ids"][:, -1:] + 1,
    } | {n.replace("present", "past_key_values"): a for n, a in outputs.items() if n != "logits"}
