// Statements as FOCUS 1.2 cost and usage data.
import Big from 'big.js';
import type { Table } from '../backends/database/database.js';
import { addDays, firstDayOf, lastDayOf } from '../core/calendar.js';
import { UNITS, type Line, type Unit } from './lines.js';
import { rounded } from './money.js';
import { statusOf, type Statement } from './statement.js';

const DESCRIPTIONS: Record<Line['charge'], string> = {
  usage: 'Usage',
  unpriced: 'Usage without a price, which is not billed',
  unattributed: 'Company usage that no user accounts for, which is not billed',
  minimum_fee: 'The rest of the minimum fee',
  adjustment: 'Adjustment',
  tax: 'Tax',
};

const UNIT_NAMES: Record<Unit, string> = { query: 'Requests', gb: 'B', task: 'Tasks', file: 'Files' };

function classOf({ charge, amount }: Line): { category: string; frequency: string; service?: string } {
  if (charge === 'minimum_fee') return { category: 'Adjustment', frequency: 'Recurring', service: 'Minimum fee' };
  if (charge === 'tax') return { category: 'Tax', frequency: 'Recurring', service: 'Tax' };
  if (charge !== 'adjustment') return { category: 'Usage', frequency: 'Usage-Based' };
  const category = amount?.startsWith('-') ? 'Credit' : 'Adjustment';
  return { category, frequency: 'One-Time', service: category };
}

/** ISO 4217's code for no currency. */
const NO_CURRENCY = 'XXX';

const midnight = (day: string): string => `${day}T00:00:00Z`;

/** Always writes a decimal point, because readers use it to recognise a Decimal column. */
const decimal = (value: Big.BigSource): string =>
  Big(value)
    .toFixed()
    .replace(/^-?\d+$/, '$&.0');

function focusRow(statement: Statement, line: Line): Record<string, unknown> {
  const { account, month, number, customer, currency, rates } = statement;
  const { charge, corrects, day, product, username, queries, used_bytes } = line;
  const { category, frequency, service } = classOf(line);
  const isUsage = category === 'Usage';
  const unit = line.per ?? (Object.keys(UNITS) as Unit[]).find((name) => line[UNITS[name]]) ?? 'query';
  const inBytes = unit === 'gb';
  const consumed = Big(String(line[UNITS[unit]] ?? 0));
  const gigabyte = rates?.bytes_per_gb ?? '1000000000';
  // FOCUS allows no null cost. The x_Charge column distinguishes a cost of zero from a missing one.
  const cost = decimal(line.amount ?? 0);
  const issuer = rates?.issuer ?? 'threatweir';
  return {
    BilledCost: cost,
    EffectiveCost: cost,
    ListCost: line.list_amount === undefined ? cost : decimal(line.list_amount),
    ContractedCost: cost,
    BillingCurrency: currency ?? NO_CURRENCY,
    BillingAccountId: `${account}/${customer}`,
    BillingAccountName: customer,
    BillingPeriodStart: midnight(firstDayOf(month)),
    BillingPeriodEnd: midnight(addDays(lastDayOf(month), 1)),
    ChargePeriodStart: midnight(day ?? firstDayOf(corrects ?? month)),
    ChargePeriodEnd: midnight(addDays(day ?? lastDayOf(corrects ?? month), 1)),
    ChargeCategory: category,
    ChargeClass: corrects && 'Correction',
    ChargeDescription: (line.description ?? DESCRIPTIONS[charge]) + (corrects ? `: a correction to ${corrects}` : ''),
    ChargeFrequency: frequency,
    ConsumedQuantity: isUsage ? decimal(consumed) : null,
    ConsumedUnit: isUsage ? UNIT_NAMES[unit] : null,
    PricingQuantity: isUsage ? decimal(inBytes ? rounded(consumed, 12, gigabyte) : consumed) : null,
    PricingUnit: isUsage ? (inBytes ? (gigabyte === String(2 ** 30) ? 'GiB' : 'GB') : UNIT_NAMES[unit]) : null,
    InvoiceId: number,
    InvoiceIssuerName: issuer,
    ProviderName: rates?.provider ?? issuer,
    PublisherName: rates?.provider ?? issuer,
    ServiceCategory: 'Security',
    ServiceSubcategory: 'Other (Security)',
    ServiceName: product ?? service,
    SubAccountId: username,
    SubAccountName: username,
    x_Charge: charge,
    x_Status: statusOf(statement),
    x_Queries: isUsage ? queries : null,
    x_UsedBytes: used_bytes,
    x_CostCenter: statement.cost_center,
  };
}

const ANY_LINE = { charge: 'usage', queries: 0 } as Line;

export function focusTable(statements: Statement[]): Table {
  const [first] = statements;
  return {
    columns: first ? Object.keys(focusRow(first, ANY_LINE)) : [],
    rows: statements.flatMap((statement) => statement.lines.map((line) => Object.values(focusRow(statement, line)))),
  };
}
