-- They are null in the statements of earlier releases, whose total is net.
ALTER TABLE threatweir.billing_statements ADD net text, ADD tax text, ADD cost_center text, ADD addressee jsonb;

CREATE TABLE threatweir.billing_entries (
  event_id text COLLATE "C" PRIMARY KEY,
  schema_version bigint NOT NULL,
  observed_at timestamptz NOT NULL,
  raw_ref text NOT NULL,
  account text NOT NULL,
  month text COLLATE "C" NOT NULL,
  sequence bigint NOT NULL,
  type text NOT NULL,
  decided_at timestamptz NOT NULL,
  author text NOT NULL,
  reason text,
  customer text,
  amount text,
  currency text,
  corrects text,
  rates jsonb,
  ingested_at timestamptz NOT NULL DEFAULT now()
);
