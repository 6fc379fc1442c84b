from rushlight.declare import ops
from tests.sampling import NUMBERS, Call, Samples, T, index


def row_products(library, left, right, left_rows, right_rows):
    if library.__name__ == "torch":
        return (left[left_rows] * right[right_rows]).sum(1, dtype=left.dtype)
    return ops.row_products(left, right, left_rows, right_rows)


def sparse_product(library, values, matrix, rows, columns, height):
    if library.__name__ == "torch":
        return matrix.new_zeros(height, matrix.shape[1]).index_add(0, rows, values.unsqueeze(1) * matrix[columns])
    return ops.sparse_product(values, matrix, rows, columns, height)


def extreme_terms(library, values, matrix, columns, largest):
    """With every value in the second of three rows."""
    if library.__name__ == "torch":
        terms, chosen = values.unsqueeze(1) * matrix[columns], columns.new_full((3, matrix.shape[1]), len(values))
        chosen[1] = terms.argmax(0) if largest else terms.argmin(0)
        return chosen
    return ops.extreme_terms(values, matrix, library.ones_like(columns), columns, 3, largest)


def group_by_key(library, keys, groups):
    if library.__name__ == "torch":
        return keys.argsort(stable=True), (keys < library.arange(groups + 1).unsqueeze(1)).sum(1)
    return ops.group_by_key(keys, groups)


def compressed_product(library, left, right, *factors):
    if library.__name__ == "torch":
        product = library.sparse_csr_tensor(*factors[:2], left, (3, 3)).to_sparse() @ (
            library.sparse_csr_tensor(*factors[2:], right, (3, 4)).to_sparse()
        )
        product = product.to_sparse_csr()
        return product.crow_indices().clone(), product.col_indices().clone(), product.values().clone()
    places = ops.product_places(factors, 4)
    return *places, ops.product_values(left, right, (*factors, *places), 4, 2)


def fixed(*values):
    return T(values=values, dtype="int64")


SAMPLES = [
    Samples(
        "row_products",
        [Call(T(3, width), T(4, width), index(6, below=3), index(6, below=4)) for width in (0, 1, 19)],
        dtypes=[name for name in NUMBERS if "16" not in name],
        run=row_products,
    ),
    Samples(
        "sparse_product",
        [Call(T(6), T(4, width), index(6, below=3), index(6, below=4), 3) for width in (1, 9)],
        dtypes=[name for name in NUMBERS if "16" not in name],
        run=sparse_product,
    ),
    Samples(
        "extreme_terms",
        [Call(T(6), T(4, 11), index(6, below=4), largest) for largest in (True, False)],
        dtypes=["int64", "float32", "float64"],
        run=extreme_terms,
        derivatives=0,
    ),
    Samples(
        "group_by_key",
        [Call(index(9, below=4), 5), Call(index(0, below=1), 0)],
        dtypes=["int64"],
        run=group_by_key,
        derivatives=0,
    ),
    Samples(
        "product_values",
        [Call(T(3), T(4), fixed(0, 2, 2, 3), fixed(0, 2, 1), fixed(0, 2, 2, 4), fixed(1, 3, 0, 3))],
        dtypes=["float32", "float64", "complex128"],
        run=compressed_product,
        covers=["product_places"],
        derivatives=0,
        data_dependent=True,
    ),
]
