// Serves two methods on the RPC stream "calc":  node zbus-service.mjs [tcp://127.0.0.1:15555]
import { connect } from './zbus-client.mjs';

const bus = await connect(process.argv[2] ?? 'tcp://127.0.0.1:15555');
await bus.command('declare-topic', { topic: 'calc', rpc: true });
await bus.serve('calc', { plus: (a, b) => a + b, echo: (...params) => params });
console.log('serving calc; 1 + 2 =', await bus.call('calc', 'plus', 1, 2));
