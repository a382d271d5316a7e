version: 2
models:
  - name: customers
    description: One row for each customer
    columns:
      - name: customer
        description: Who ordered
        data_tests: [unique, not_null]
