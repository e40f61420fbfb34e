// Access tokens from Microsoft Entra, by the client credentials grant.
import { z } from 'zod';
import type { ClientHooks } from '../../api/http.js';
import type { DestinationOf } from '../../config/destinations.js';
import { Failure } from '../../core/failure.js';
import { registerSecret } from '../../core/secrets.js';
import { Connection } from './connection.js';

const grant = z.object({ access_token: z.string().regex(/^[!-~]+$/), expires_in: z.coerce.number().positive() });

/** A token is renewed when this part of its life is over. */
const RENEW_AFTER = 0.8;

const CREDENTIALS = 'tenant_id, client_id and client_secret';

export class EntraTokens {
  private readonly connection: Connection;
  private current?: { token: string; renewAtMs: number };

  constructor(
    private readonly options: DestinationOf<'sentinel'>,
    hooks: ClientHooks,
  ) {
    const endpoint = { url: options.login_url, credentials: CREDENTIALS, rights: 'the right to sign in' };
    this.connection = new Connection({ ...options, rate_limit: undefined }, endpoint, hooks);
  }

  async get(signal?: AbortSignal): Promise<string> {
    if (this.current && performance.now() < this.current.renewAtMs) return this.current.token;
    const { name, tenant_id, client_id, client_secret, scope } = this.options;
    const askedAtMs = performance.now();
    const response = await this.connection.request({
      path: `/${tenant_id}/oauth2/v2.0/token`,
      headers: { 'content-type': 'application/x-www-form-urlencoded' },
      body: new URLSearchParams({ grant_type: 'client_credentials', client_id, client_secret, scope }).toString(),
      signal,
    });
    if (response.status === 400) {
      const remedy = `Check ${CREDENTIALS} of destinations[${name}].`;
      throw new Failure('credentials', this.connection.failure(response).message, { remedy });
    }
    // An error quotes the start of the body, which here may be a token.
    const token = /"access_token"\s*:\s*"([^"]*)/.exec(response.body.toString())?.[1];
    if (token) registerSecret(token);
    const { access_token, expires_in } = this.connection.read(response, grant);
    this.current = { token: access_token, renewAtMs: askedAtMs + expires_in * 1000 * RENEW_AFTER };
    return access_token;
  }

  forget(): void {
    this.current = undefined;
  }

  close(): Promise<void> {
    return this.connection.close();
  }
}
