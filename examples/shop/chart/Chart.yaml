apiVersion: v2
name: shop
description: A small web app whose database is migrated before each upgrade
version: 1.0.0
