import { date, integer, json, optional, text, time } from './columns.js';
import { defineKind, type EventOf } from './kind.js';

/**
 * One product's figures in a usage snapshot. A snapshot is all that the company or a user used in a day or a month, as the
 * service reported it at one time. A snapshot without usage is one event without a product.
 */
export const usage = defineKind({
  name: 'usage',
  table: 'usage_snapshots',
  columns: {
    account: text,
    period: text,
    /** For a monthly period, the first day of the month. */
    day: date,
    /** Null for the company. */
    username: optional(text),
    reported_at: time,
    /** How many events make up the snapshot. */
    snapshot_rows: integer,
    product_code: optional(text),
    product_name: optional(text),
    queries: integer,
    used_bytes: { ...optional(integer), billed: true },
    allocation: json,
    extra: optional(json),
  },
  identity: (row) => [row.account, row.period, row.day, row.username, row.reported_at, row.product_code],
  identityTime: 'reported_at',
  key: (row) => `${row.account}/${row.username ?? ''}/${row.day}`,
  datedBy: 'day',
});

/** A record that a user, licence, limit, alert or quota was added, changed or removed. */
export const accountChanges = defineKind({
  name: 'account_changes',
  columns: {
    account: text,
    type: text,
    key: text,
    reported_at: time,
    /** Null if the entry was removed. */
    data: optional(json),
  },
  identity: (row) => [row.account, row.type, row.key, row.reported_at],
  identityTime: 'reported_at',
  key: (row) => `${row.account}/${row.type}/${row.key}`,
});

/** A customer's statement for a month that is closed. */
export const billingStatements = defineKind({
  name: 'billing_statements',
  columns: {
    account: text,
    month: text,
    number: text,
    /** How many statements the month has. */
    month_statements: integer,
    closed_at: time,
    customer: text,
    currency: optional(text),
    /** With tax. Like every amount, it is a decimal number as text. */
    total: optional(text),
    lines: json,
    products: json,
    notes: json,
    /** The rate card, without the other customers. */
    rates: optional(json),
    /** For each month that the statement accounts for, a fingerprint of what it was rated from. */
    basis: json,
    net: optional(text),
    tax: optional(text),
    cost_center: optional(text),
    /** The customer's `address` and `reference`. */
    addressee: optional(json),
  },
  identity: (row) => [row.account, row.number],
  key: (row) => `${row.account}/${row.month}`,
  datedBy: 'month',
});

/** A clerk's decision in an open month: an `adjustment`, a `rerate` of a closed month, or its `close`. */
export const billingEntries = defineKind({
  name: 'billing_entries',
  columns: {
    account: text,
    month: text,
    /** Counts the month's entries, from 1. */
    sequence: integer,
    type: text,
    decided_at: time,
    author: text,
    reason: optional(text),
    customer: optional(text),
    amount: optional(text),
    currency: optional(text),
    /** The month that was rated again, and the card that it goes by since. */
    corrects: optional(text),
    rates: optional(json),
  },
  identity: (row) => [row.account, row.month, Number(row.sequence)],
  key: (row) => `${row.account}/${row.month}`,
  datedBy: 'month',
});

export type UsageFigure = EventOf<typeof usage>;
export type AccountChange = EventOf<typeof accountChanges>;
export type BillingStatement = EventOf<typeof billingStatements>;
export type BillingEntry = EventOf<typeof billingEntries>;
