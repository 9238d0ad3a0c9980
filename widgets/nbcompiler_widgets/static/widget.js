// The entry point for anywidget.
import { App } from "./app.js";

export default {
  async render({ model, el }) {
    const app = new App(model);
    model.on("change", () => app.refresh());
    model.on("msg:custom", (reply) => app.receive(reply));
    await app.mount(el);
    return () => app.close();
  },
};
