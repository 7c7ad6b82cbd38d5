cpdef str string_at(bytes strings, Py_ssize_t offset)
