exports: {defaults: {theme: dark}}
