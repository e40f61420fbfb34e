import { firstDayOf, isDay, periodsBetween } from '../../core/calendar.js';
import { Failure } from '../../core/failure.js';
import type { Cloud } from './cloud.js';
import { CUSTOMER_API } from './customer.js';
import { toAnswer, type Answer, type ParseResult } from '../document.js';
import { list } from './listings.js';
import {
  readUsage,
  type ActiveRuleSets,
  type DateRangeUsage,
  type Figure,
  type Quota,
  type UsageRange,
} from './usage-documents.js';

/** The most days that one request may cover. */
export const MAX_RANGE_LENGTH = 365;

/** Whose figures to read. If neither field is set, they are the authenticated user's own. */
export interface Whose {
  company?: boolean;
  user?: string;
}

export class UsageApi {
  constructor(private readonly cloud: Cloud) {}

  /** The figures of each day or month in the range. */
  async figures(
    range: UsageRange,
    { company, user }: Whose = {},
    signal?: AbortSignal,
  ): Promise<Answer<Map<string, ParseResult<Figure[]>>>> {
    const { period, from, to } = range;
    const valid = [from, to].every((end) => isDay(period === 'day' ? end : firstDayOf(end)));
    if (!valid || from > to || periodsBetween(from, to).length > MAX_RANGE_LENGTH)
      throw new Failure('usage', `A range must cover 1 to ${MAX_RANGE_LENGTH} ${period}s`);
    const path = `${CUSTOMER_API}/usage/${company ? 'company/' : ''}${period === 'day' ? 'daily' : 'monthly'}`;
    const request = { group: 'usage', path, query: { from, to, user, format: this.cloud.format }, signal };
    return this.cloud.send(request, (response) => toAnswer(response, (payload) => readUsage(payload, range)));
  }

  dateRanges({ company }: Pick<Whose, 'company'> = {}): Promise<DateRangeUsage[]> {
    return list(this.cloud, company ? 'company_date_ranges' : 'date_ranges');
  }

  quotas({ company, user }: Whose = {}): Promise<Quota[]> {
    return list(this.cloud, company ? 'company_quotas' : 'quotas', { query: { user } });
  }

  activeRuleSets(): Promise<ActiveRuleSets[]> {
    return list(this.cloud, 'rule_sets');
  }
}
