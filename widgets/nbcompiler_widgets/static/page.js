// The entry point for a saved page. Its model cannot `send`, which is how the views know that there is no kernel.
import { App } from "./app.js";

const state = JSON.parse(document.getElementById("state").textContent);
const app = new App({ get: (name) => state[name], set: (name, value) => (state[name] = value), save_changes() {} });
await app.mount(document.body);
app.element.focus();
