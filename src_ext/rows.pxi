# The primitives on Rows, a fused type of one struct per storage that translate.py declares.

cdef inline bint is_sparse(Rows rows) noexcept nogil:
    return Rows not in DenseRows


cdef inline Rows row_of(Rows rows, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t start
    if Rows in DenseRows:
        rows.values += i * rows.size
    else:
        start = rows.starts[i]
        rows.values += start
        rows.columns += start
        rows.size = rows.starts[i + 1] - start
    return rows


cdef inline Rows window(Rows row, Py_ssize_t offset, Py_ssize_t size) noexcept nogil:
    if Rows in DenseRows:
        row.values += offset
        row.size = size
    return row


cdef inline Py_ssize_t column(Rows row, Py_ssize_t k) noexcept nogil:
    if Rows in DenseRows:
        return k
    else:
        return row.columns[k]


cdef inline Py_ssize_t start_of(Rows rows, Py_ssize_t i) noexcept nogil:
    if Rows in DenseRows:
        return i * rows.size
    else:
        return rows.starts[i]


cdef inline Py_ssize_t per_line(Rows rows) noexcept nogil:
    return 64 // sizeof(rows.values[0])
