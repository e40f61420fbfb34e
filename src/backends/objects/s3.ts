import {
  DeleteObjectCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  NoSuchKey,
  PutObjectCommand,
  S3Client,
  S3ServiceException,
} from '@aws-sdk/client-s3';
import { describe, Failure } from '../../core/failure.js';
import { asBuffer } from '../../core/thread.js';
import type { Objects, StoredObject } from './objects.js';
import type { S3Options } from './s3-options.js';

const statusOf = (error: unknown): number | undefined =>
  error instanceof S3ServiceException ? error.$metadata.httpStatusCode : undefined;

export class S3Objects implements Objects {
  private readonly client: S3Client;

  constructor(private readonly options: S3Options) {
    const { endpoint, access_key_id: accessKeyId, secret_access_key: secretAccessKey } = options;
    // The SDK is pinned to a release that supports Node 20; its notice about later ones would break the JSON log.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
    this.client = new S3Client({
      endpoint,
      region: options.region ?? (process.env.AWS_REGION || process.env.AWS_DEFAULT_REGION || 'us-east-1'),
      followRegionRedirects: true,
      forcePathStyle: options.force_path_style,
      credentials: accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey } : undefined,
      requestHandler: { connectionTimeout: 10_000, socketTimeout: 60_000 },
    });
  }

  async put(key: string, body: Uint8Array): Promise<void> {
    await this.upload(key, body).catch(this.explain);
  }

  create(key: string, body: Uint8Array): Promise<boolean> {
    return this.upload(key, body, '*').then(
      () => true,
      (error: unknown) => (statusOf(error) === 412 ? false : this.explain(error)),
    );
  }

  async get(key: string): Promise<Buffer | undefined> {
    try {
      const { Body } = await this.client.send(new GetObjectCommand(this.address(key)));
      return asBuffer((await Body?.transformToByteArray()) ?? new Uint8Array());
    } catch (error) {
      return error instanceof NoSuchKey ? undefined : this.explain(error);
    }
  }

  async *list(folder: string): AsyncIterable<StoredObject> {
    const { bucket: Bucket, prefix } = this.options;
    let ContinuationToken: string | undefined;
    do {
      const command = new ListObjectsV2Command({ Bucket, Prefix: prefix + folder, ContinuationToken });
      const page = await this.client.send(command).catch(this.explain);
      for (const { Key = '', Size = 0 } of page.Contents ?? []) yield { key: Key.slice(prefix.length), bytes: Size };
      ContinuationToken = page.NextContinuationToken;
    } while (ContinuationToken);
  }

  async delete(key: string): Promise<void> {
    await this.client.send(new DeleteObjectCommand(this.address(key))).catch(this.explain);
  }

  close(): void {
    this.client.destroy();
  }

  private address(key: string): { Bucket: string; Key: string } {
    return { Bucket: this.options.bucket, Key: this.options.prefix + key };
  }

  private upload(key: string, Body: Uint8Array, IfNoneMatch?: string): Promise<unknown> {
    const { kms_key_id: SSEKMSKeyId, server_side_encryption: ServerSideEncryption = SSEKMSKeyId ? 'aws:kms' : undefined } =
      this.options;
    return this.client.send(new PutObjectCommand({ ...this.address(key), Body, IfNoneMatch, ServerSideEncryption, SSEKMSKeyId }));
  }

  private readonly explain = (error: unknown): never => {
    const message = `S3 bucket ${this.options.bucket}: ${describe(error)}`;
    const name = error instanceof Error ? error.name : '';
    if (name === 'NoSuchBucket') throw new Failure('not_found', message, { remedy: 'Create the bucket, or correct s3.bucket.' });
    // The SDK learns the store's time from this refusal, so a later try passes.
    if (name === 'RequestTimeTooSkewed') throw new Failure('unavailable', message, { remedy: "Set this host's clock." });
    if (name === 'CredentialsProviderError' || statusOf(error) === 403) {
      throw new Failure('credentials', message, {
        remedy: 'Give AWS credentials that may list the bucket, and get, put and delete its objects.',
      });
    }
    throw new Failure('unavailable', message, { remedy: 'Check s3.endpoint and s3.region, and that the store is up.' });
  };
}
