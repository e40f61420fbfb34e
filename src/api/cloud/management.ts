import { z } from 'zod';
import { Failure } from '../../core/failure.js';
import { registerSecret } from '../../core/secrets.js';
import { isoTime } from '../../core/time.js';
import type { Cloud } from './cloud.js';
import { CUSTOMER_API, readCustomerAnswer, withoutPasswords } from './customer.js';
import { check } from '../document.js';
import { jsonBody, type HttpRequest } from '../http.js';
import { list } from './listings.js';
import { company, limit, user, type Alert, type Company, type Licence, type Limit, type User } from './management-documents.js';
import * as rules from './management-rules.js';
import * as wire from '../wire.js';

const userPath = (username: string): string =>
  `/management/users/${encodeURIComponent(Buffer.from(username).toString('base64'))}`;

export const licenceLimitsPath = ({ strain, id }: Pick<Licence, 'strain' | 'id'>): string =>
  `/management/licenses/${encodeURIComponent(strain)}/${id}/limits`;

/** The schema of a response with a password. It requires nothing else, because the password is not shown a second time. */
const withPassword = z.object({ username: wire.optional(wire.text), password: wire.text.transform(registerSecret) });

/** Manages the company's users, licences, limits and alerts. A write is retried only after a rate-limit response. */
export class ManagementApi {
  constructor(private readonly cloud: Cloud) {}

  company(): Promise<Company> {
    return this.send('GET', '/management/companies', company);
  }

  users(): Promise<User[]> {
    return list(this.cloud, 'users');
  }

  /** `username` is the whole name, with the company's prefix. */
  user(username: string): Promise<User> {
    return this.send('GET', userPath(username), user);
  }

  /** Takes a name without the company's prefix, and resolves to the whole one. */
  async createUser(fields: rules.NewUser): Promise<{ username: string; password: string }> {
    const valid = rules.validate(rules.newUser, fields);
    const { username, password } = await this.send('POST', '/management/users', withPassword, valid);
    return { username: username ?? fields.username, password };
  }

  async updateUser(username: string, change: rules.UserChange): Promise<User> {
    return this.send('PUT', userPath(username), user, rules.validate(rules.userChange, change));
  }

  /** Resolves to the new password. The old one works until the Unix second `oldExpires`, or else for an hour. */
  async resetPassword(username: string, oldExpires?: number): Promise<string> {
    const body = oldExpires === undefined ? {} : { old_password_expiration_date: `${isoTime(oldExpires).slice(0, 19)}+0000` };
    return (await this.send('PUT', `${userPath(username)}/password-reset`, withPassword, body)).password;
  }

  licences(): Promise<Licence[]> {
    return list(this.cloud, 'licences');
  }

  limitsOfLicence(licence: Pick<Licence, 'strain' | 'id'>): Promise<Limit[]> {
    return list(this.cloud, 'limits', { path: licenceLimitsPath(licence) });
  }

  limitsOfUser(username: string): Promise<Limit[]> {
    return list(this.cloud, 'limits', { path: `${userPath(username)}/limits` });
  }

  async createLimit(fields: rules.NewLimit): Promise<Limit> {
    return this.send('POST', '/management/limits', limit, rules.validate(rules.newLimit, fields));
  }

  async updateLimit(id: number, change: rules.LimitChange): Promise<Limit> {
    return this.send('PUT', `/management/limits/${id}`, limit, rules.validate(rules.limitChange, change));
  }

  async deleteLimit(id: number): Promise<void> {
    await this.send('DELETE', `/management/limits/${id}`, wire.anything);
  }

  alerts(): Promise<Alert[]> {
    return list(this.cloud, 'alerts');
  }

  /** Replaces the product's alert, if it has one. */
  async setAlert(alert: rules.NewAlert): Promise<void> {
    await this.send('POST', '/alert', wire.anything, this.cloud.enveloped({ alert: rules.validate(rules.newAlert, alert) }));
  }

  private async send<T>(method: HttpRequest['method'], path: string, schema: z.ZodType<T>, content?: object): Promise<T> {
    const once = method !== 'GET';
    const request = { group: 'management', method, path: CUSTOMER_API + path, query: { format: 'json' }, once };
    try {
      return await this.cloud.send({ ...request, ...(content && jsonBody(content)) }, (response) => {
        const { body } = response;
        // Errors quote the response, so it is first checked for errors with its password redacted.
        response.body = withoutPasswords(body);
        if (body.length === 0) return check(null, schema);
        readCustomerAnswer(response, wire.anything);
        return readCustomerAnswer({ body }, schema);
      });
    } catch (error) {
      if (!once || !(error instanceof Failure) || !error.retryable) throw error;
      const remedy = 'The change may have been made, so it was not sent again. Look before you repeat it.';
      throw new Failure(error.code, error.message, { ...error.details, remedy, cause: error });
    }
  }
}
