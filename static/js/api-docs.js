const main = document.getElementById("api-docs");
SwaggerUIBundle({ domNode: main, url: main.dataset.schema, validatorUrl: null, deepLinking: true });
