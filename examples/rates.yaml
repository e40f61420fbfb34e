# A rate card, with made-up prices for the simulator's users. docs/billing.md explains it.
currency: USD
issuer: Example Security Operations
issuer_address: [1 Example Street, Exampleton]
issuer_reference: VAT XX000000000

prices:
  - product: TCA-0101
    per: query
    included: 5000
    tiers:
      - { up_to: 50000, price: 0.004 }
      - { price: 0.0025 }
  - { product: TCA-0201, per: GB, price: 1.50, included: 10 }
  - { product: TCA-0403, per: query, price: 0.008, to: 2025-12-31 }
  - { product: TCA-0403, per: query, price: 0.01, from: 2026-01-01 }
  - { product: TCA-0407, per: query, price: 0.002 }
  - { product: workers, per: task, price: 0.05 }

customers:
  - name: Example Bank
    address: [Accounts Payable, 2 Sample Square, Exampleton]
    reference: PO-4711
    tax: { name: VAT, percent: 20 }
    tasks: [{ label: bank }] # The worker_tasks source collects this label.
    users:
      - u/example/soc
      - u/example/triage
      - { name: u/example/hunting, from: 2026-03-15 }
    prices:
      - { product: TCA-0201, per: GB, price: 1.20 }
  - name: Example Retail
    users:
      - u/example/gateway
      - u/example/mailfilter
      - { name: u/example/hunting, to: 2026-03-14 }
  - name: Research
    users: [u/example/research]
    minimum_fee: 500
    cost_center: RD-100
