port: 9121
