add_ops_compile_options(
  OP_NAME Spread
  OPTIONS --cce-auto-sync=on
          -DELEMENTS=8
)
